# The same model in two engines, each on half of this computer's cores.
name: llm-local-split
platform: local
tenants:
  - {profile: cpu, count: 2}
workloads:
  - model: HuggingFaceTB/SmolLM2-135M-Instruct
    engine: llama.cpp
    input_tokens: 32
    output_tokens: 8
    ttft_ms: 3000
    tpot_ms: 500  # a CPU that reads another prompt holds up every reply
    modes: [offline, server]
repeats: 3
until: 15%
