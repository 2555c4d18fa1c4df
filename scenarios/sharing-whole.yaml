# The whole GPU as one tenant: the baseline.
# To compare the ways of sharing: vgpubench run sharing-whole sharing-mig sharing-mps sharing-time-slice
name: sharing-whole
platform: bare-metal
tenants:
  - {profile: whole}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: bert, accuracy: 99.9, modes: [offline, server]}
repeats: 3
only_by_name: true
