{{/*
A ValidatingAdmissionPolicy that limits what one part's account may do, where RBAC cannot say it.
It takes the root, the part, a name, the resource rule, the condition and the message.
*/}}
{{- define "podberth.accountPolicy" -}}
{{- $root := .root -}}
{{- $account := printf "%s-%s" (include "podberth.fullname" $root) .part -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $account }}-{{ .name }}
  labels:
    {{- include "podberth.labels" $root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {{ .rule }}
  matchConditions:
    - name: own-account
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" $root.Release.Namespace $account | quote }}
  validations:
    - expression: {{ .condition | quote }}
      message: {{ .message | quote }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $account }}-{{ .name }}
  labels:
    {{- include "podberth.labels" $root | nindent 4 }}
spec:
  policyName: {{ $account }}-{{ .name }}
  validationActions: [Deny]
{{- end -}}

{{/* Takes the root and the part. */}}
{{- define "podberth.dryRunPolicy" -}}
{{- include "podberth.accountPolicy" (dict
  "root" (first .) "part" (last .) "name" "dry-runs"
  "rule" `{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}`
  "condition" "request.?dryRun.orValue(false)"
  "message" "this account may create a pod only as a dry run") -}}
{{- end -}}

{{/* A CEL condition: these fields are the same in both objects. It takes their two names and the fields. */}}
{{- define "podberth.unchanged" -}}
{{- $parts := list -}}
{{- range last . -}}
{{- $parts = append $parts (printf "%s.?%s == %s.?%s" (index $ 0) . (index $ 1) .) -}}
{{- end -}}
{{- join " && " $parts -}}
{{- end -}}
