{{- if and .Values.rbac.create (include "podberth.hasScheduler" .) }}
# What `podberth explain` needs. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podberth.metadata" (list . "-explain") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
{{- end }}
