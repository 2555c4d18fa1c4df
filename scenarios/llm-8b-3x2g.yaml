# An 8B language model in three engines, each on a 2g slice. This leaves room for a 1g.20gb slice.
name: llm-8b-3x2g
platform: vsphere
gpu: a100-80gb
tenants:
  - {profile: 2g.20gb, count: 3}
vm: {vcpus: 32, memory_gb: 64}
workloads:
  - model: Qwen/Qwen3-8B
    engine: vllm
    input_tokens: 1024
    output_tokens: 128
    modes: [offline, server]
repeats: 3
