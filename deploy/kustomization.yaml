# What regatta install applies. Name your image in an overlay, and apply it with --server-side: the CRDs are too large otherwise.
resources:
- crds
- operator.yaml
