# Tunes a small neural network that tells two interleaved spirals apart.
# It needs only python3. The script travels in the ConfigMap, so the file suits a cluster too.
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: tune
spec:
  objective:
    type: minimize
    objectiveMetricName: loss
    additionalMetricNames: [accuracy]
    metricStrategies:
      - {name: loss, value: latest}
      - {name: accuracy, value: latest}
  maxTrialCount: 30
  parallelTrialCount: 2
  maxFailedTrialCount: 3
  parameters:
    - name: lr
      parameterType: double
      feasibleSpace: {min: "0.001", max: "1", distribution: logUniform}
    - name: hidden
      parameterType: int
      feasibleSpace: {min: "4", max: "32", step: "4"}
    - name: activation
      parameterType: categorical
      feasibleSpace: {list: [tanh, relu]}
  trialTemplate:
    primaryContainerName: train
    trialParameters:
      - {name: lr, reference: lr}
      - {name: hidden, reference: hidden}
      - {name: activation, reference: activation}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: train
                image: python:3.13-slim
                command:
                  - python3
                  - /code/train.py
                  - --lr=${trialParameters.lr}
                  - --hidden=${trialParameters.hidden}
                  - --activation=${trialParameters.activation}
                volumeMounts:
                  - {name: code, mountPath: /code}
            volumes:
              - name: code
                configMap: {name: tune-code}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tune-code
data:
  train.py: |
    """Trains a network with one hidden layer by stochastic gradient descent."""

    import argparse
    import math
    import random

    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--hidden", type=int, required=True)
    parser.add_argument("--activation", choices=["tanh", "relu"], required=True)
    args = parser.parse_args()
    rng = random.Random(0)


    def spirals(n: int) -> list[tuple[float, float, int]]:
        points = []
        for i in range(n):
            radius = rng.uniform(0.3, 2)
            angle = 3.5 * radius + math.pi * (i % 2) + rng.gauss(0, 0.3)
            points.append((radius * math.cos(angle), radius * math.sin(angle), i % 2))
        return points


    train, held_out = spirals(300), spirals(200)
    # A unit is its two input weights, its bias and its output weight.
    units = [[rng.gauss(0, 1), rng.gauss(0, 1), rng.gauss(0, 1), 0.0] for _ in range(args.hidden)]
    relu = args.activation == "relu"


    def forward(x: float, y: float) -> tuple[list[float], float]:
        sums = (a * x + b * y + bias for a, b, bias, _ in units)
        hidden = [max(s, 0.0) if relu else math.tanh(s) for s in sums]
        logit = sum(h * unit[3] for h, unit in zip(hidden, units))
        return hidden, 1 / (1 + math.exp(-max(-30.0, min(30.0, logit))))


    for epoch in range(1, 41):
        rng.shuffle(train)
        for x, y, label in train:
            hidden, p = forward(x, y)
            step = args.lr * (p - label)
            for h, unit in zip(hidden, units):
                back = step * unit[3] * (float(h > 0) if relu else 1 - h * h)
                unit[:] = unit[0] - back * x, unit[1] - back * y, unit[2] - back, unit[3] - step * h
        right = [abs(1 - label - forward(x, y)[1]) for x, y, label in held_out]
        loss = -sum(map(math.log, right)) / len(right)
        accuracy = sum(p > 0.5 for p in right) / len(right)
        print(f"epoch {epoch}: loss={loss:.4f} accuracy={accuracy:.3f}")
