{{- if include "podberth.hasScheduler" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podberth.metadata" (list . "-scheduler") | nindent 2 }}
data:
  config.yaml: |
    {{- include "podberth.schedulerConfig" . | nindent 4 }}
{{- end }}
{{- if and .Values.prices (or (include "podberth.hasExtender" .) .Values.queue.enabled .Values.dispatch.enabled) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podberth.metadata" (list . "-prices") | nindent 2 }}
data:
  prices.csv: {{ .Values.prices | toJson }}
{{- end }}
