# The tiny network, timed for no longer than the timing loop insists on.
workloads:
  - network: tiny.yaml
timing: {processes: 1, warmup_s: 0, step_s: 0.01, forward_s: 0.01, timeout_s: 300}
