# Two tenants that take turns on all of this computer's cores. Compare it with local-cpu-split and local-cpu-whole.
name: local-cpu-time-slice
platform: local
sharing: time-slice
tenants:
  - {profile: cpu, count: 2}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: distilbert, modes: [offline, server]}
repeats: 3
only_by_name: true
