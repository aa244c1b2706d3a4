{{- $name := printf "%s-%s" .Release.Name .Values.id }}
{{- $image := (((.Values.controllerManager).manager).image) | default .Values.image.manager | default .Values.image }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: 1
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: manager
        image: "{{ $image.repository }}:{{ $image.tag }}"
        imagePullPolicy: {{ $image.pullPolicy }}
        args: {{ toJson .Values.args }}
        resources: {limits: {cpu: 2}, requests: {cpu: 10m}}
      {{- if .Values.proxy }}
      - {name: kube-rbac-proxy, image: "proxy:default"}
      {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
data:
  setting: {{ quote .Values.setting }}
  config: {{ quote .Values.managerConfig.controllerManagerConfigYaml }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
data: {tls.crt: ""}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec: {ports: [{port: 443}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]
{{- if .Values.extra }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
{{- end }}
---
apiVersion: v1
kind: Pod
metadata: {name: {{ $name }}-test, annotations: {helm.sh/hook: test}}
