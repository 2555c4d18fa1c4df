# Seven MIG slices of one GPU, each in a pod.
# To compare it with the whole GPU: vgpubench run kubernetes-whole kubernetes-mig
name: kubernetes-mig
platform: kubernetes
tenants:
  - {profile: 1g, count: 7}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: bert, accuracy: 99.9, modes: [offline, server]}
repeats: 3
only_by_name: true
