title: JAX
module: jax
gpu_libraries: [jax_plugins/xla_cuda*/xla_cuda_plugin.so]
nvidia_libraries:
  [cudart, nvrtc, nvJitLink, cublasLt, cublas, cusparse, cusolver, cufft, cupti, nccl, cudnn, cudnn_*]
needs_ptxas: true
always_compiles: true
fuses_attention: through-cudnn
shards: true
