# An 8B language model in one engine on the whole GPU: the baseline of the llm-8b scenarios.
name: llm-8b-whole
platform: vsphere
gpu: a100-80gb
tenants:
  - {profile: whole}
vm: {vcpus: 32, memory_gb: 64}
workloads:
  - model: Qwen/Qwen3-8B
    engine: vllm
    input_tokens: 1024
    output_tokens: 128
    modes: [offline, server]
repeats: 3
