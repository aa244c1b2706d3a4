//go:build integration && scale

package main

func init() { fullSize = true }
