# An 8B language model in two engines, each on a time-sliced vGPU with half of the memory.
name: llm-8b-time-sliced
platform: vsphere
gpu: a100-80gb
tenants:
  - {profile: nvidia-40c, count: 2}
vm: {vcpus: 32, memory_gb: 64}
workloads:
  - model: Qwen/Qwen3-8B
    engine: vllm
    input_tokens: 1024
    output_tokens: 128
    modes: [offline, server]
repeats: 3
