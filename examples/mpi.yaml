# Fits a line on four ranks in two workers. Needs Open MPI and mpi4py.
# Rank r's data has the slope r + 1, so only all four together find the slope 2.5.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: mpi
spec:
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: mpi
              image: my-mpi-image
              command: [mpirun, --allow-run-as-root, --bind-to, none, -np, "4", python3, /code/train.py]
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: mpi-code}}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: mpi
              image: my-mpi-image
              command: [sleep, "86400"]
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: mpi-code}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mpi-code
data:
  train.py: |
    import os

    from mpi4py import MPI

    world = MPI.COMM_WORLD
    xs, slope = [i / 32 - 1 for i in range(65)], 0.0
    for step in range(50):
        gradient = sum(2 * (slope - (world.rank + 1)) * x * x for x in xs) / len(xs)
        slope -= 0.5 * world.allreduce(gradient) / world.size
    print(f"slope={slope:.3f} in {os.environ['HOSTNAME']}")
