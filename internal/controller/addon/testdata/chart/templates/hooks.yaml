{{- $name := printf "%s-%s" .Release.Name .Values.id }}
{{- if .Values.hooks }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
webhooks:
- name: workloads.{{ .Values.id }}.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}, caBundle: ""}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.visibility.{{ .Release.Name }}.{{ .Values.id }}.test}
spec: {group: visibility.{{ .Release.Name }}.{{ .Values.id }}.test, version: v1, groupPriorityMinimum: 100, versionPriority: 100}
{{- end }}
