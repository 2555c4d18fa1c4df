# The whole GPU in one pod: the baseline on Kubernetes.
# To compare it with seven slices: vgpubench run kubernetes-whole kubernetes-mig
name: kubernetes-whole
platform: kubernetes
tenants:
  - {profile: whole}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: bert, accuracy: 99.9, modes: [offline, server]}
repeats: 3
only_by_name: true
