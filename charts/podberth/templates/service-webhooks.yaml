{{- if .Values.extenderOnly.enabled }}
{{- $service := .Values.extenderOnly.service }}
apiVersion: v1
kind: Service
metadata:
  {{- include "podberth.metadata" (list . "") | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- with $service.clusterIP }}
  clusterIP: {{ . | quote }}
  {{- end }}
  selector:
    {{- include "podberth.selectorLabels" . | nindent 4 }}
  ports:
    - {name: webhooks, port: 8888, targetPort: webhooks}
{{- end }}
