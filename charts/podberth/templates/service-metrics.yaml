{{- if include "podberth.hasExtender" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "podberth.metadata" (list . "-metrics") | nindent 2 }}
spec:
  selector:
    {{- include "podberth.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- end }}
