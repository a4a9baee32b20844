# Its networks' references are shipped, so it can be submitted with no framework.
workloads:
  - {network: alexnet}
  - {network: overfeat}
transfers: [1024]
scripts:
  - {name: train, command: [sh, train.sh, 10], metrics: [{name: accuracy, pattern: 'accuracy (\S+)'}]}
