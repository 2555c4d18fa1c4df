# The rights that vgpubench needs in a cluster. They hold no binding, so that the file suits any namespace and user:
#
#   kubectl apply --namespace bench -f kubernetes-role.yaml
#   kubectl create rolebinding vgpubench --namespace bench --role vgpubench --user USER
#   kubectl create clusterrolebinding vgpubench-USER --clusterrole vgpubench-nodes --user USER
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vgpubench
rules:
  # The tenants.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # Files, orders and results. A WebSocket needs `get`, and from Kubernetes 1.35 also `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # A Job without pods owns all else. When vgpubench stops extending its deadline, Kubernetes removes it all.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, patch, delete]
  # Why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Only for `storage_class`.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get]
---
# The only rule outside the namespace: to read what the nodes offer.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vgpubench-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
---
# For our pods with GPUs: the usual priority, but the scheduler evicts nobody for them.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: vgpubench
value: 0
preemptionPolicy: Never
