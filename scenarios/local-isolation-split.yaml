# The isolation test for two tenants with cores of their own. Compare it with local-isolation-shared.
name: local-isolation-split
platform: local
tenants:
  - {profile: cpu, count: 2}
workloads:
  - {model: resnet50, modes: isolation}
repeats: 4
only_by_name: true
