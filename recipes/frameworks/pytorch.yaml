title: PyTorch
module: torch
gpu_libraries: [torch/lib/libtorch_cuda*.so, ../../libtorch_cuda*.so]
nvidia_libraries: [cudart, nvrtc, cublasLt, cublas, nccl, cudnn, cudnn_*]
extensions: [torchvision, torchaudio]
spans_nodes: true
# Triton makes its GPU kernels.
compiles_from_capability: "7.0"
fuses_attention: everywhere
shards: true
