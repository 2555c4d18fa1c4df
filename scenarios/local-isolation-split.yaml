# The isolation test on this computer, for two tenants with cores of their own.
name: local-isolation-split
platform: local
tenants:
  - {profile: cpu, count: 2}
workloads:
  - {model: resnet50, modes: isolation}
repeats: 6
