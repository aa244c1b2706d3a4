{{- range .Values.kinds }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower . }}s.{{ $.Release.Name }}.{{ $.Values.id }}.test
spec:
  group: {{ $.Release.Name }}.{{ $.Values.id }}.test
  scope: Namespaced
  names: {kind: {{ . }}, plural: {{ lower . }}s}
  {{- if gt (len $.Values.versions) 1 }}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: {{ quote $.Values.conversionURL }}, caBundle: ""}}
  {{- end }}
  versions:
  {{- range $.Values.versions }}
  - name: {{ . }}
    served: true
    storage: {{ eq . (last $.Values.versions) }}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  {{- end }}
{{- end }}
