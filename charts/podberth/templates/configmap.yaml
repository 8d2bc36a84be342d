{{- if include "podberth.hasScheduler" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podberth.metadata" (list . "-scheduler") | nindent 2 }}
data:
  config.yaml: |
    {{- include "podberth.schedulerConfig" . | nindent 4 }}
{{- end }}
