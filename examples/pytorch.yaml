# Fits a line with DistributedDataParallel over gloo. Needs PyTorch.
# Rank r's data has the slope r + 1, so only all three together find the slope 2.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pytorch
spec:
  runPolicy:
    backoffLimit: 2
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch
              command: [python3, /code/train.py]
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: pytorch-code}}
    Worker:
      replicas: 2
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pytorch-code
data:
  train.py: |
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    x = torch.linspace(-1, 1, 64).unsqueeze(1)
    y = (dist.get_rank() + 1) * x
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for step in range(50):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
    print(f"slope={model.module.weight.item():.3f}")
    dist.barrier()
    dist.destroy_process_group()
