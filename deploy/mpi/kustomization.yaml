# What regatta install --mpi adds.
resources:
- rights.yaml
