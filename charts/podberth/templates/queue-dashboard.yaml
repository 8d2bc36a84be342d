{{- if and .Values.queue.enabled .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podberth.metadata" (list . "-queue-dashboard" .Values.dashboards.labels) | nindent 2 }}
  {{- with .Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  podberth-queue.json: |
    {{- .Files.Get "dashboards/optional/queue.json" | trim | nindent 4 }}
{{- end }}
