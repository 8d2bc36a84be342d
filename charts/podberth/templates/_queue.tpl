{{- define "podberth.queueSelectorLabels" -}}
app.kubernetes.io/name: podberth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: queue
{{- end -}}
