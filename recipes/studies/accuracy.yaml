title: Training on real data, to a target on the test set
source: Benjamin Sautermeister, "Benchmarking TensorFlow Performance on eGPU"
step: forward-backward-update
feed: host
# The tutorials' targets are the ones that they publish. Their weights are truncated normal, which
# leaves 0.88 of the deviation that they name.
trainings:
  - network: fashion-mnist
    dataset: fashion-mnist
    target: {accuracy: 0.88}
    epochs: 4
    tests_per_epoch: 4
    decay: {factor: 0.5}
    pixels: {mean: 72.9, deviation: 90.0}
    quick: {steps: 468, target: {accuracy: 0.85}}
  - network: mnist
    dataset: mnist
    target: {accuracy: 0.993}
    epochs: 10
    decay: {factor: 0.95}
    shuffle: false
    leave_out: 5000
    pixels: {mean: 127.5, deviation: 255}
    weights:
      "*.kernel": {deviation: 0.088}
      "*.bias": {mean: 0.1}
      conv1.bias: {mean: 0}
    quick: {steps: 200, target: {accuracy: 0.85}}
  - network: cifar10
    dataset: cifar10
    target: {accuracy: 0.86}
    epochs: 256
    pixels: per-image
    augment: {flip: true, brightness: 63, contrast: 0.8}
    weight_average: 0.9999
    weights:
      conv*.kernel: {deviation: 0.044}
      fc*.kernel: {deviation: 0.035}
      logits.kernel: {deviation: 0.0046}
      "*.bias": {mean: 0.1}
      conv1.bias: {mean: 0}
      logits.bias: {mean: 0}
    quick: {steps: 100, target: {accuracy: 0.2}}
  - network: ptb-small
    dataset: ptb
    target: {perplexity: 115.91}
    epochs: 13
    decay: {factor: 0.5, after_epochs: 4}
    weights:
      "*": {deviation: 0.0577}
    quick: {steps: 100, target: {perplexity: 2000}}
# Each process has a seed of its own. CIFAR-10 takes hours on a CPU.
timing: {processes: 3, timeout_s: 86400}
quick: {timeout_s: 1800}
