# An 8B language model in two engines, each on a 3g slice.
name: llm-8b-2x3g
platform: vsphere
gpu: a100-80gb
tenants:
  - {profile: 3g.40gb, count: 2}
vm: {vcpus: 32, memory_gb: 64}
workloads:
  - model: Qwen/Qwen3-8B
    engine: vllm
    input_tokens: 1024
    output_tokens: 128
    modes: [offline, server]
repeats: 3
