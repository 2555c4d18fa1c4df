# This computer's cores, split between two tenants.
name: local-cpu-split
platform: local
tenants:
  - {profile: cpu, count: 2}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: distilbert, modes: [offline, server]}
repeats: 3
