{{- if .Values.queue.enabled }}
{{- $name := printf "%s-queue" (include "podberth.fullname" .) -}}
# An account of its own, so that the extender's stays unable to change Jobs and pods.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podberth.metadata" (list . "-queue") | nindent 2 }}
automountServiceAccountToken: false
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  {{- if dig "dryRun" true .Values.queue }}
  # Only for dry runs, which show a Job's pod as the API server would admit it.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, patch]}
  # A Job that was queued again must lose its start time before its affinity may change.
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podberth.metadata" (list . "-queue") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "podberth.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
