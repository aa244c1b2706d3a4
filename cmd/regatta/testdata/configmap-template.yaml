apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata: {name: e}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  parameters:
    - {name: pods, parameterType: discrete, feasibleSpace: {list: [2]}}
  trialTemplate:
    primaryContainerName: main
    trialParameters:
      - {name: pods, reference: pods}
      - {name: name, reference: "${trialSpec.Name}"}
      - {name: namespace, reference: "${trialSpec.Namespace}"}
      - {name: kind, reference: "${trialSpec.Kind}"}
      - {name: version, reference: "${trialSpec.APIVersion}"}
      - {name: colour, reference: "${trialSpec.Labels[colour]}"}
    configMap: {configMapName: templates, configMapNamespace: NAMESPACE, templatePath: job.yaml}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: templates}
data:
  job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata:
      labels: {colour: blue}
    spec:
      completionMode: Indexed
      completions: ${trialParameters.pods}
      parallelism: ${trialParameters.pods}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: none
              command: [echo, ${trialParameters.name}, ${trialParameters.namespace}, ${trialParameters.kind}]
              args: [${trialParameters.version}, ${trialParameters.colour}, ">>", given, "&&", echo, loss=$JOB_COMPLETION_INDEX]
