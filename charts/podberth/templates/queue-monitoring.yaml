{{- if .Values.queue.enabled }}
{{ include "podberth.controllerMonitoring" (list . "queue") }}
{{- end }}
