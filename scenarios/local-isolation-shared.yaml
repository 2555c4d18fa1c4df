# The isolation test for two tenants that take turns on all the cores. Compare it with local-isolation-split.
name: local-isolation-shared
platform: local
sharing: time-slice
tenants:
  - {profile: cpu, count: 2}
workloads:
  - {model: resnet50, modes: isolation}
repeats: 4
only_by_name: true
