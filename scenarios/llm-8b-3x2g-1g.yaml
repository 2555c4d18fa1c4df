# An 8B language model in four engines, on slices of 20 GB that fill the GPU.
name: llm-8b-3x2g-1g
platform: vsphere
gpu: a100-80gb
tenants:
  - {profile: 2g.20gb, count: 3}
  - {profile: 1g.20gb}
vm: {vcpus: 32, memory_gb: 64}
workloads:
  - model: Qwen/Qwen3-8B
    engine: vllm
    input_tokens: 1024
    output_tokens: 128
    modes: [offline, server]
repeats: 3
