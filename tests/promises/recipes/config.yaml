slurm:
  partition: gpu
  account: default
  time: "01:00:00"
  constraint: fast
  gres: gpu:p100:1
  cores: 4
  memory: 16G
  options: [--exclusive]
