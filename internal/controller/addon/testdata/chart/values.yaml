# id keeps the objects of one test apart from another's.
id: a
# The last of the versions is the one stored. With several, a webhook converts.
versions: [v1]
kinds: [Workload]
conversionURL: ""
hooks: true
extra: false
proxy: false
args: []
setting: plain
image: {repository: staging, tag: main, pullPolicy: Always}
managerConfig:
  controllerManagerConfigYaml: |
    health: {healthProbeBindAddress: ":8081"}
    integrations: {frameworks: [ray.io/rayjob, pod, deployment, statefulset, leaderworkerset.x-k8s.io/leaderworkerset]}
