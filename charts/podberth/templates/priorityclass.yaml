{{- if not .Values.priorityClassName }}
# Not system-cluster-critical, which some providers admit only in kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "podberth.fullname" . }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
value: 1000000000
description: For Podberth's own pods, which others need in order to be scheduled.
{{- end }}
