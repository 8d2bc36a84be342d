{{- if include "podberth.hasRepacker" . }}
{{- $name := printf "%s-repack" (include "podberth.fullname" .) }}
{{ include "podberth.controllerAccount" (list . "repack") }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
rules:
  {{- include "podberth.factRules" . | nindent 2 }}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get]}
  {{- if .Values.repack.apply }}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  # To rehearse a move: the pod's controller as it is now, and a dry run of the pod that it would create.
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podberth.metadata" (list . "-repack") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ .Values.schedulerName | quote }}], verbs: [get]}
  {{- if .Values.repack.apply }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
{{ include "podberth.dryRunPolicy" (list . "repack") }}
  {{- end }}
{{- end }}
{{- end }}
