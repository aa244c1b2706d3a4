# What regatta install --ehpc adds. List it under components.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rights.yaml
patches:
- target: {kind: Deployment, name: regatta-operator}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --ehpc
