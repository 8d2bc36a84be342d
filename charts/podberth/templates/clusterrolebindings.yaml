{{- if .Values.rbac.create }}
{{- $roles := dict "extender" (include "podberth.fullname" .) }}
{{- if include "podberth.hasScheduler" . }}
{{- /* Kubernetes keeps these two in step with what its version of kube-scheduler needs. */}}
{{- $roles = merge $roles (dict "scheduler" "system:kube-scheduler" "volumes" "system:volume-scheduler") }}
{{- end }}
{{- range $suffix, $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "podberth.fullname" $ }}-{{ $suffix }}
  labels:
    {{- include "podberth.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
{{ include "podberth.subjects" $ }}
{{- end }}
{{- end }}
