# A small Transformer learns to translate this computer's own messages into German, or diverges.
name: training-translation-local
platform: local
tenants:
  - {profile: cpu}
workloads:
  - model: transformer-small
    modes: [time-to-quality]
    dataset: gettext
    target: 25
    max_epochs: 8
    learning_rate: [0.003, 0.1]
    warmup: 200 steps
    layers: 2
    vocabulary: 2000
    input_size: 32
    batch_tokens: 1000
    threads: 1
    ranks: 2
repeats: 1
only_by_name: true
