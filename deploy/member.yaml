# What `podberth dispatch` may do in a member cluster. Apply it there, then allow each namespace:
#   kubectl -n NAMESPACE create rolebinding podberth-member --clusterrole=podberth-member-jobs \
#     --serviceaccount=podberth-member:dispatch
apiVersion: v1
kind: Namespace
metadata:
  name: podberth-member
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dispatch
  namespace: podberth-member
automountServiceAccountToken: false
---
# Kubernetes puts a token in it that lasts until it is deleted. EKS and GKE cap other tokens at a day or two.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: dispatch-token
  namespace: podberth-member
  annotations:
    kubernetes.io/service-account.name: dispatch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-member
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  # To tell a missing namespace from a missing permission.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podberth-member
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podberth-member
subjects:
  - kind: ServiceAccount
    name: dispatch
    namespace: podberth-member
---
# Bind this one in single namespaces only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podberth-member-jobs
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, patch, delete]
  # Only for dry runs, which show a Job's pod as this cluster would admit it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # To say why a copy's pods are refused.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
