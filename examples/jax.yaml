# Fits a line with gradients averaged across processes. Needs JAX.
# Process i's data has the slope i + 1, so only both together find the slope 1.5.
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: jax
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: jax
              image: my-jax-image
              command: [python3, /code/train.py]
              volumeMounts:
                - {name: code, mountPath: /code}
          volumes:
            - {name: code, configMap: {name: jax-code}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: jax-code
data:
  train.py: |
    import os

    import jax
    import jax.numpy as jnp

    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        f"{os.environ['COORDINATOR_ADDRESS']}:{os.environ['COORDINATOR_PORT']}",
        int(os.environ["NUM_PROCESSES"]),
        int(os.environ["PROCESS_ID"]),
    )

    def step(slope: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        gradient = jax.grad(lambda s: jnp.mean((s * x - y) ** 2))(slope)
        return slope - 0.5 * jax.lax.pmean(gradient, "data")

    x = jnp.linspace(-1, 1, 64)[None]
    y = (jax.process_index() + 1) * x
    slope, everywhere = jnp.zeros(1), jax.pmap(step, "data")
    for _ in range(50):
        slope = everywhere(slope, x, y)
    print(f"slope={slope[0]:.3f}")
