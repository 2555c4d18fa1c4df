# Inspur's study: ResNet50 to 75.9% on eight GPUs, with MLPerf's LARS recipe over 37 epochs against a longer decay.
name: training-quality-resnet50
platform: bare-metal
gpu: a100-80gb
tenants:
  - {profile: whole, gpus: 8}
workloads:
  - model: resnet50
    modes: [time-to-quality]
    dataset: imagenet_splits
    max_epochs: [44, 37]
    pipeline: dali
    dali_threads: 5
    dali_prefetch: 15
    dali_cpu_percent: 30
repeats: 5
only_by_name: true
