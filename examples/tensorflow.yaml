# Fits a line with MultiWorkerMirroredStrategy. Needs TensorFlow.
# Worker i's data has the slope i + 1, so only both together find the slope 1.5.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tensorflow
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow
              command: [python3, /code/train.py]
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: tensorflow-code}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensorflow-code
data:
  train.py: |
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    x = tf.linspace(-1.0, 1.0, 64)
    y = (strategy.cluster_resolver.task_id + 1) * x
    with strategy.scope():
        slope = tf.Variable(0.0)

    def gradient() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((slope * x - y) ** 2)
        return tape.gradient(loss, slope)

    @tf.function
    def step() -> None:
        slope.assign_sub(0.5 * strategy.reduce("MEAN", strategy.run(gradient), axis=None))

    for _ in range(50):
        step()
    print(f"slope={slope.numpy():.3f}")
