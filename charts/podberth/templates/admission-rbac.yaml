{{- if include "podberth.hasAdmission" . }}
{{- $name := printf "%s-admission" (include "podberth.fullname" .) }}
{{ include "podberth.controllerAccount" (list . "admission") }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
rules:
  # To count the pods that wait while the scheduler has no leader.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- if not (dig "certManager" "enabled" false .Values.admission) }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podberth.metadata" (list . "-admission") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ .Values.schedulerName | quote }}], verbs: [get]}
{{- end }}
{{- end }}
