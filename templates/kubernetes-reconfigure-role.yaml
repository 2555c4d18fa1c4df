# The further rights that `reconfigure: true` needs, beside those of kubernetes-role.yaml. docs/kubernetes.md binds them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vgpubench-reconfigure
rules:
  # Cordons a node, sets the MIG manager's label, and notes what to restore. `resourceNames` can limit it to some nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  # Finds who uses a node's GPUs, and which ConfigMap its MIG manager reads.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
# Apply this one in the GPU Operator's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vgpubench-reconfigure
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # Adds an entry for a layout that the MIG manager lacks. Name the cluster's own ConfigMap here. Without this rule,
  # only the entries that are there already are used.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [custom-mig-config]
    verbs: [patch]
