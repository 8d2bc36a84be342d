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
{{- if contains "\x00" .Values.prices }}
{{- /* A file in UTF-16 is no text to Kubernetes. */}}
binaryData:
  prices.csv: {{ .Values.prices | b64enc }}
{{- else }}
data:
  prices.csv: {{ .Values.prices | toJson }}
{{- end }}
{{- end }}
