# Inspur's study: what the input pipeline and NCCL's settings take from the rate on synthetic input, on eight GPUs.
name: training-tuning
platform: bare-metal
gpu: a100-80gb
tenants:
  - {profile: whole, gpus: 8}
workloads:
  - {model: resnet50, modes: [training], batch_size: 408, dataset: synthetic}
  - {model: resnet50, modes: [training], batch_size: 408, dataset: imagenet, pipeline: [pytorch, dali], page_cache: [warm, cold]}
  - model: resnet50
    modes: [training]
    batch_size: 408
    dataset: imagenet
    pipeline: dali
    dali_threads: [3, 5]
    dali_prefetch: [2, 15]
    dali_cpu_percent: [30, 100]
  - {model: resnet50, modes: [training], batch_size: 408, dataset: synthetic, nccl_channels: [4, 8, 24]}
  - {model: resnet50, modes: [training], batch_size: 408, dataset: synthetic, nccl_algorithm: [ring, tree], nccl_protocol: [simple, ll128]}
only_by_name: true
