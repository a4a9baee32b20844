name: own-stack
framework: pytorch
version: 2.7.1
python: "3.12"
released: 2025-06-04
retired: false
adapter: pytorch
cannot_compile: it has no compiler
platform: linux-64
conda: [numpy]
wheels: [torch==2.7.1]
without_wheels: [triton]
gpu:
  cuda: "12.6"
  cudnn: "9.5"
  min_capability: "5.0"
  max_capability: "9.0"
  min_driver: "525.60.13"
  ptx: {from_capability: "9.0", min_driver: "560.28.03"}
  cautions:
    - {min_capability: "6.0", max_capability: "6.1", text: this stack is made up}
  libraries: [torch/lib/libtorch_cuda.so]
  needs_ptxas: false
  static: false
environment: {OWN_DATA: "{prefix}/data"}
setup: ['mkdir "$prefix/data"']
