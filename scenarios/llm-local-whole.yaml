# A small language model on all of this computer's cores: the baseline for llm-local-split.
name: llm-local-whole
platform: local
tenants:
  - {profile: cpu}
workloads:
  - model: HuggingFaceTB/SmolLM2-135M-Instruct
    engine: llama.cpp
    input_tokens: 32
    output_tokens: 6-10  # equal lengths would end in waves, which short runs feel
    ttft_ms: 3000
    tpot_ms: 500  # a CPU that reads another prompt holds up every reply
    modes: [offline, server]
repeats: 3
