{{- if and .Values.dispatch.enabled .Values.rbac.create }}
{{- $name := printf "%s-dispatch" (include "podberth.fullname" .) }}
{{- $account := .Values.serviceAccount.create | ternary $name (include "podberth.serviceAccountName" .) }}
{{- $everywhere := list
  (dict "apiGroups" (list "batch") "resources" (list "jobs") "verbs" (list "list" "watch"))
  (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create"))
  (dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list "kube-system") "verbs" (list "get")) }}
{{- $lease := list
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "create"))
  (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list $name) "verbs" (list "get" "update")) }}
{{- $served := list
  (dict "apiGroups" (list "batch") "resources" (list "jobs") "verbs" (list "get" "patch"))
  (dict "apiGroups" (list "batch") "resources" (list "jobs/status") "verbs" (list "patch")) }}
{{- $grants := list
  (dict "kind" "ClusterRole" "name" $name "rules" $everywhere)
  (dict "kind" "Role" "name" (printf "%s-lease" $name) "namespace" .Release.Namespace "rules" $lease) }}
{{- range .Values.dispatch.namespaces }}
{{- $grants = append $grants (dict "kind" "Role" "name" $name "namespace" . "rules" $served) }}
{{- end }}
{{- range $grants }}
{{- $metadata := set (pick . "name" "namespace") "labels" (include "podberth.labels" $ | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
{{ dict "metadata" $metadata "rules" .rules | toYaml }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ dict "metadata" $metadata | toYaml }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
