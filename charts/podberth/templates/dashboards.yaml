{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podberth.metadata" (list . "-dashboards" .Values.dashboards.labels) | nindent 2 }}
  {{- with .Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  podberth-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
  {{- end }}
{{- end }}
