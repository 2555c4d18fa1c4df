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
    ttft_ms: 2000
    tpot_ms: 200
    modes: [offline, server]
repeats: 3
