# What decoding and storage take from the rate on synthetic input, on this computer's cores. It installs DALI.
name: training-tuning-local
platform: local
tenants:
  - {profile: cpu}
workloads:
  - {model: resnet8, modes: [training], input_size: 16, threads: 1, dataset: synthetic}
  - model: resnet8
    modes: [training]
    input_size: 16
    threads: 1
    dataset: mnist-5k
    pipeline: [pytorch, dali]
    page_cache: [warm, cold]
repeats: 3
only_by_name: true
