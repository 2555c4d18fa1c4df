# The GPU shared seven ways under MPS, with an equal part of its threads and memory for each tenant.
# To compare the ways of sharing: vgpubench run sharing-whole sharing-mig sharing-mps sharing-time-slice
name: sharing-mps
platform: bare-metal
sharing: mps
tenants:
  - {profile: whole, count: 7}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: bert, accuracy: 99.9, modes: [offline, server]}
repeats: 3
only_by_name: true
