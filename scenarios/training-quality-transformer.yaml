# Dell's study: the big Transformer on a cluster of CPUs, with batches of 130,000 tokens at two learning rates.
name: training-quality-transformer
platform: bare-metal
tenants:
  - {profile: cpu, count: 8}
hosts: 8
workloads:
  - model: transformer-big
    modes: [time-to-quality]
    dataset: wmt
    scaling: strong
    batch_tokens: 130000
    learning_rate: [0.001, 0.01]
    ranks: 2
repeats: 5
only_by_name: true
