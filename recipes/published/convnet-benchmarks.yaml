credit: The README of soumith/convnet-benchmarks at b458aab (MIT licence)
generation: cuDNN R4 or each library's own kernels
models:
  titan-x: GeForce GTX Titan X with an i7-5930K
notes:
  - >-
    Its scripts do not all time the same work: Torch's and Caffe's have no loss, and Caffe's also
    computes the gradient of the image.
  - >-
    Caffe's logs in that repository disagree with its README. They give 129, 430, 485 and 680 ms for
    AlexNet, Overfeat, GoogLeNet and VGG-A, and do not name their kernels.
  - Torch's GoogLeNet time predates the change that turned off the gradient of the image.
