apiVersion: v2
name: standin
description: Has one of each sort of object that the real charts have, and takes the values of any of them.
version: 1.0.0
