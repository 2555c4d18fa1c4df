# A small ResNet learns handwritten digits, with one and two ranks of one thread, on this computer's cores.
name: training-quality-local
platform: local
tenants:
  - {profile: cpu}
workloads:
  - model: resnet8
    modes: [time-to-quality]
    dataset: mnist-5k
    target: 96%
    max_epochs: 10
    learning_rate: 2
    warmup: 0.5 epochs
    input_size: 16
    augment: off
    batch_size: 32
    workers: 0
    threads: 1
    ranks: [1, 2]
repeats: 5
