name: own
title: A user's study
source: Made up for these tests
step: forward-backward-update
feed: [resident]
frameworks: [pytorch=2]
workloads:
  - {network: network.yaml, batches: [8], training: {samples: 800}, curve: {depth: 3}}
threads: [1, 2]
ranks: [1, 2]
largest_batch: true
transfers: [1048576]
scripts:
  - name: train
    title: A user's script
    command: [sh, train.sh, 10]
    quick_command: [sh, train.sh, 1]
    frameworks: [pytorch]
    offline: true
    metrics:
      - {name: accuracy, pattern: 'accuracy (\S+)', unit: "%"}
timing: {processes: 2, warmup_s: 0.5, step_s: 2, forward_s: 1, timeout_s: 60}
quick: {batch: [2], threads: [all]}
