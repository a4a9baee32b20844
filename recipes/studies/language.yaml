title: Training, prefill and decoding of three language models of Llama's family
step: forward-backward-update
on_gpu:
  precision: [bf16, fp16]
  mode: [compiled, standard]
# A CPU would need hours for these.
cpu_baseline: false
# What does not fit a device is left out when the run is planned.
workloads:
  - {network: smollm2-135m, sequence: 1024, batches: [4]}
  - {network: llama-3.2-1b, sequence: 1024, batches: [8]}
  - {network: llama-3.2-1b, step: prefill, sequence: [512, 2048], batches: [1]}
  - {network: llama-3.2-1b, step: decode, sequence: 512, batches: [1, 32]}
  - {network: llama-3.1-8b, step: [prefill, decode], sequence: 512, batches: [1]}
# Starting and compiling take most of a process's time. --repeats 3 gives intervals.
timing: {processes: 1, warmup_s: 0.5, step_s: 2, forward_s: 0.5}
quick:
  batch: 1
  workloads:
    - {network: smollm2-135m, sequence: 32, batches: [2]}
    - {network: smollm2-135m, step: prefill, sequence: [32, 128], batches: [1]}
    - {network: smollm2-135m, step: decode, sequence: 32, batches: [1, 4]}
