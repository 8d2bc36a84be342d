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
  # To count the adopted pods that wait while the scheduler has no leader, and to hand them back.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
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
{{- $metadata := include "podberth.unchanged" (list "object.metadata" "oldObject.metadata" (list "labels" "annotations" "ownerReferences")) }}
{{ include "podberth.accountPolicy" (dict
  "root" . "part" "admission" "name" "pods"
  "rule" `{operations: [UPDATE, DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}`
  "condition" (printf "oldObject.spec.?nodeName.orValue('') == '' && 'podberth.io/adopted' in oldObject.metadata.?annotations.orValue({}) && (object == null || (object.spec == oldObject.spec && %s))" $metadata)
  "message" "this account may only delete an adopted pod that has no node") }}
{{- if not (dig "certManager" "enabled" false .Values.admission) }}
{{- $webhook := include "podberth.unchanged" (list "w" "o" (list "name" "rules" "namespaceSelector" "objectSelector" "matchConditions" "matchPolicy" "failurePolicy" "sideEffects" "timeoutSeconds" "admissionReviewVersions" "reinvocationPolicy")) }}
{{- $client := include "podberth.unchanged" (list "w.clientConfig" "o.clientConfig" (list "url" "service")) }}
{{ include "podberth.accountPolicy" (dict
  "root" . "part" "admission" "name" "ca-bundle"
  "rule" `{operations: [UPDATE], apiGroups: [admissionregistration.k8s.io], apiVersions: ["*"], resources: [mutatingwebhookconfigurations]}`
  "condition" (printf "%s && object.metadata.?finalizers == oldObject.metadata.?finalizers && size(object.webhooks) == size(oldObject.webhooks) && object.webhooks.all(w, oldObject.webhooks.exists(o, %s && %s))" $metadata $webhook $client)
  "message" "this account may change only the caBundle") }}
{{- end }}
{{- end }}
{{- end }}
