# A 1x1 convolution has no Winograd or FFT form, so only TF32 can make these errors large.
# cuBLAS may keep fp32 for narrower layers, even where it is allowed TF32.
input: [1024, 2, 2]
batch: 64
layers:
  - {type: conv, channels: 1024, kernel: 1}
  - {type: max-pool, kernel: 2, stride: 2}
  - {type: flatten}
  - {type: dense, units: 1024}
