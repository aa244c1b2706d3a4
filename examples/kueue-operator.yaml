# Installs Kueue, JobSet and LeaderWorkerSet on a cluster that has had regatta install --addons.
# Leave out a section to leave out that component. docs/queues.md has the other fields.
apiVersion: cache.kannon92/v1
kind: KueueOperator
metadata:
  name: cluster
  namespace: regatta-addons
spec:
  kueue:
    image: registry.k8s.io/kueue/kueue:v0.17.8
  jobSet:
    jobSetImage: registry.k8s.io/jobset/jobset:v0.11.1
  leaderWorkerSet:
    image: registry.k8s.io/lws/lws:v0.8.0
