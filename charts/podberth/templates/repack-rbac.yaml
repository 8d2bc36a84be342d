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
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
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
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- include "podberth.kindRules" (list . "repack") }}
{{- $label := "request.namespace == '%s' && 'podberth.io/placeholder' in %s.metadata.?labels.orValue({})" }}
{{- $harmless := list
  "object.spec.?automountServiceAccountToken.orValue(true) == false"
  "size(object.spec.?volumes.orValue([])) + size(object.spec.?initContainers.orValue([])) == 0"
  "!object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)"
  "size(object.spec.containers) == 1"
  "object.spec.containers.all(c, !has(c.args) && !has(c.lifecycle) && !has(c.livenessProbe) && !has(c.readinessProbe) && !has(c.startupProbe))"
  "object.spec.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom)))"
  "object.spec.containers.all(c, c.?command.orValue(['sleep'])[0] == 'sleep')"
  (printf "object.spec.containers[0].image == '%s'" (include "podberth.placeholderImage" .)) }}
{{ include "podberth.accountPolicy" (dict
  "root" . "part" "repack" "name" "dry-runs"
  "rule" `{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}`
  "condition" (printf "request.?dryRun.orValue(false) || (%s && %s)" (printf $label .Release.Namespace "object") (join " && " $harmless))
  "message" "this account may create a pod only as a dry run, or as a placeholder") }}
{{ include "podberth.accountPolicy" (dict
  "root" . "part" "repack" "name" "deletions"
  "rule" `{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}`
  "condition" (printf $label .Release.Namespace "oldObject")
  "message" "this account may delete only placeholders") }}
  {{- else }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [podberth-node-kinds], verbs: [get]}
  {{- end }}
{{- end }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "podberth.fullname" . }}-placeholder
  labels:
    {{- include "podberth.labels" . | nindent 4 }}
value: -1
preemptionPolicy: Never
description: For the pods by which Podberth's repacker has a node started.
{{- end }}
