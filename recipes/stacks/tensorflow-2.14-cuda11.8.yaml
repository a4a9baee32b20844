# The last TensorFlow for CUDA 11.
framework: tensorflow
version: 2.14.1
released: 2023-11-14
python: "3.10"
wheels:
  - tensorflow[and-cuda]==2.14.1
  # cuDNN 8.7 aborts without it, and asks for it by a name that the wheel does not have.
  - nvidia-cuda-nvrtc-cu11==11.8.89
gpu:
  cuda: "11.8"
  cudnn: 8.7.0
  min_capability: "3.5"
  max_capability: "8.9"
  min_driver: 450.80.02
  # Most of its kernels reach Ampere as PTX 7.1, from CUDA 11.1.
  ptx: {from_capability: "8.0", min_driver: "455.23"}
# TensorFlow carries on with the CPU if the loader misses one of NVIDIA's libraries, and XLA
# looks for ptxas on the PATH.
environment:
  LD_LIBRARY_PATH: "{prefix}/lib/nvidia"
setup:
  - mkdir "$prefix/lib/nvidia"
  - ln -sr "$site_packages"/nvidia/*/lib/*.so* "$prefix/lib/nvidia"
  - ln -s libnvrtc.so.11.2 "$prefix/lib/nvidia/libnvrtc.so"
  - ln -sr "$site_packages/nvidia/cuda_nvcc/bin/ptxas" "$prefix/bin"
