# All of this computer's cores as one tenant: the baseline for local-cpu-split.
name: local-cpu-whole
platform: local
tenants:
  - {profile: cpu}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: distilbert, modes: [offline, server]}
repeats: 3
