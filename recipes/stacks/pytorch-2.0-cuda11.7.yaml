# The last PyTorch wheel with code for Kepler, and the last in the main index for CUDA 11.
framework: pytorch
version: 2.0.1
released: 2023-05-08
python: "3.11"
cannot_compile: this torch.compile refuses Python 3.11
# For NCCL over InfiniBand.
conda: [rdma-core]
wheels:
  - torch==2.0.1
  - numpy<2
gpu:
  cuda: "11.7"
  cudnn: 8.5.0
  min_capability: "3.7"
  max_capability: "8.6"
  min_driver: 450.80.02
# As it loads, this part of cuDNN 8.5 looks for libcuda.so, a name that many hosts lack. It does
# without, but cuDNN's own loader takes the leftover error for a failure, and aborts.
setup:
  - |
    cat >"$site_packages/sitecustomize.py" <<'END'
    import ctypes, os
    ctypes.CDLL(os.path.dirname(__file__) + "/nvidia/cudnn/lib/libcudnn_cnn_infer.so.8")
    END
