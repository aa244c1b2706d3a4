# Fits a line with ParameterServerStrategy. Needs TensorFlow.
# The chief hands out steps, the workers take them, and the parameter server holds the variables.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tensorflow-ps
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      template: &pod
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow
              command: [python3, /code/train.py]
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: tensorflow-ps-code}}
    PS:
      replicas: 1
      template: *pod
    Worker:
      replicas: 2
      template: *pod
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tensorflow-ps-code
data:
  train.py: |
    import tensorflow as tf

    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if cluster.task_type != "chief":
        tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id, "grpc").join()

    strategy = tf.distribute.ParameterServerStrategy(cluster)
    with strategy.scope():
        slope = tf.Variable(0.0)

    @tf.function
    def step() -> None:
        x = tf.random.uniform([64], -1.0, 1.0)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((slope * x - 2 * x) ** 2)
        slope.assign_sub(0.3 * tape.gradient(loss, slope))

    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    for _ in range(100):
        coordinator.schedule(step)
    coordinator.join()
    print(f"slope={slope.numpy():.3f} on {slope.device}")
