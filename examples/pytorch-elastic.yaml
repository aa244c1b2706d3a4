# Trains under torchrun, and carries on from a checkpoint if a worker dies. Needs PyTorch.
# Rank r's data has the slope r + 1, so only both together find the slope 1.5.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pytorch-elastic
spec:
  nprocPerNode: "1"
  elasticPolicy:
    minReplicas: 2
    maxReplicas: 2
    maxRestarts: 5
    # When a restarted worker takes over rank 0, torchrun can wait this long, 60 s by default, and then start again.
    rdzvConf: [{key: read_timeout, value: "20"}]
  runPolicy:
    backoffLimit: 5
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch
              command: [torchrun, /code/train.py, /checkpoints]
              volumeMounts:
                - {name: code, mountPath: /code}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - {name: code, configMap: {name: pytorch-elastic-code}}
            - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}} # ReadWriteMany on a cluster
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pytorch-elastic-code
data:
  train.py: |
    import pathlib
    import sys
    import time

    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    checkpoint, first = pathlib.Path(sys.argv[1], "elastic.pt"), 0
    line = torch.nn.Linear(1, 1, bias=False)
    if checkpoint.exists():
        first, weights = torch.load(checkpoint)
        line.load_state_dict(weights)
    print(f"starting at step {first}")
    model = torch.nn.parallel.DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    x = torch.linspace(-1, 1, 64).unsqueeze(1)
    y = (dist.get_rank() + 1) * x
    for step in range(first, 50):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        if dist.get_rank() == 0 and step % 10 == 9:
            torch.save((step + 1, line.state_dict()), checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
            print(f"saved step {step + 1}")
        time.sleep(0.1)  # so that there is time to kill a worker
    print(f"slope={line.weight.item():.3f}")
    dist.barrier()
    if dist.get_rank() == 0:
        checkpoint.unlink()
    dist.destroy_process_group()
