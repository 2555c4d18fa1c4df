# A small language model on all of this computer's cores: the baseline for llm-local-split.
name: llm-local-whole
platform: local
tenants:
  - {profile: cpu}
workloads:
  - model: HuggingFaceTB/SmolLM2-135M-Instruct
    engine: llama.cpp
    input_tokens: 32
    output_tokens: 8
    ttft_ms: 2000
    tpot_ms: 200
    modes: [offline, server]
repeats: 3
