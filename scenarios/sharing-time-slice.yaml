# The GPU shared seven ways by time.
# To compare the ways of sharing: vgpubench run sharing-whole sharing-mig sharing-mps sharing-time-slice
name: sharing-time-slice
platform: bare-metal
sharing: time-slice
tenants:
  - {profile: whole, count: 7}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: bert, accuracy: 99.9, modes: [offline, server]}
repeats: 3
only_by_name: true
