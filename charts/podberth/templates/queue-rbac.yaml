{{- if .Values.queue.enabled }}
{{- $name := printf "%s-queue" (include "podberth.fullname" .) }}
{{ include "podberth.controllerAccount" (list . "queue") }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
rules:
  # It labels a node that a job is steered away from, since Karpenter ignores a pod that names a node.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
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
{{- if dig "dryRun" true .Values.queue }}
{{ include "podberth.dryRunPolicy" (list . "queue") }}
{{- end }}
{{- end }}
{{- end }}
