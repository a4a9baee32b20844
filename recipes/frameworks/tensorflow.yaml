title: TensorFlow
module: tensorflow
gpu_libraries: [tensorflow/libtensorflow_cc.so*, tensorflow/libtensorflow_framework.so*]
# It calls neither cuSPARSE nor cuSOLVER here, but ignores a GPU if it cannot load them.
nvidia_libraries: [cudart, nvrtc, cublasLt, cublas, cusparse, cusolver, cufft, nccl, cudnn, cudnn_*]
needs_ptxas: true
