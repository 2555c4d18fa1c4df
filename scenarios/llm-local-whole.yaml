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
    ttft_ms: 3000
    tpot_ms: 500  # a CPU that reads another prompt holds up every reply
    modes: [offline, server]
repeats: 3
until: 15%
