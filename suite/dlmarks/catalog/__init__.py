"""What the YAML files describe: GPUs, stacks, networks and studies."""
