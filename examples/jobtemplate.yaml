# A template, and a run of it that keeps its results on a claim.
apiVersion: ehpc.alicloud.kubeform.com/v1alpha1
kind: JobTemplate
metadata:
  name: squares
spec:
  resource:
    jobTemplateName: squares
    commandLine: echo "$LABEL $((EHPC_ARRAY_TASK_ID * EHPC_ARRAY_TASK_ID))"
    arrayRequest: 2-10:2
    clockTime: "00:10:00"
    node: 1
    mem: 100MB
    variables: "[{Name:LABEL,Value:square}]"
    stdoutRedirectPath: squares/%a.txt
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: regatta.run/v1alpha1
kind: JobRun
metadata:
  name: squares
spec:
  templateRef: {name: squares}
  image: busybox:1.37
  parallelism: 2
  workingDir: /results
  volumes:
  - name: results
    persistentVolumeClaim: {claimName: results}
  volumeMounts:
  - {name: results, mountPath: /results}
