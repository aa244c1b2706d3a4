# Boosts trees over data that three replicas share out. Needs XGBoost 2.1 or later.
# Rank r's data has the slope r + 1, so only all three together find the slope 2.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: xgboost
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: xgboost
              image: my-xgboost-image
              command: [python3, /code/train.py]
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: xgboost-code}}
    Worker:
      replicas: 2
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: xgboost-code
data:
  train.py: |
    import os
    import socket
    import time

    import numpy as np
    import xgboost as xgb

    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    master, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])

    # The tracker chooses its own port, which the master tells the others.
    if rank == 0:
        host = socket.gethostbyname(master if master == "127.0.0.1" else socket.gethostname())
        tracker = xgb.tracker.RabitTracker(size, host)
        tracker.start()
        tracker_port = tracker.worker_args()["dmlc_tracker_port"]
        with socket.create_server((host, port)) as server:
            for _ in range(size - 1):
                server.accept()[0].sendall(b"%d\n" % tracker_port)
    while rank > 0:
        try:
            with socket.create_connection((master, port)) as link:
                host, tracker_port = link.getpeername()[0], int(link.makefile().readline())
            break
        except OSError:
            time.sleep(0.2)

    with xgb.collective.CommunicatorContext(dmlc_tracker_uri=host, dmlc_tracker_port=tracker_port):
        x = np.repeat([[0.0], [1.0]], 100, axis=0)
        model = xgb.train({"eta": 0.5}, xgb.DMatrix(x, (rank + 1) * x), num_boost_round=30)
        print(f"slope={model.inplace_predict(np.ones((1, 1)))[0]:.3f}")
    if rank == 0:
        tracker.wait_for()
