credit: >-
  John Murphy (Microway), "Deep Learning Benchmarks of NVIDIA Tesla P100 PCIe, Tesla K80, and
  Tesla M40 GPUs"
generation: CUDA 8.0, cuDNN 5.1
models:
  p100: Tesla P100 PCIe
  k80: Tesla K80 (one of its two GPUs)
  m40: Tesla M40
  cpu: two Xeon E5-2690 v4
notes:
  - Means and speedups are computed from the article's cells, and some differ from those it prints.
  - >-
    The article's speedup of 27 for VGG-A on the M40 is a mean over four frameworks divided by a mean
    over three. Over the three that both devices have, it is 19.5.
  - >-
    The article's mean of 506 ms and best time of 408 ms for VGG-A on the M40 both fit a Torch cell
    of 408, so that cell's 400 may be a slip.
  - >-
    The article prints 331 ms as the P100's GoogLeNet mean, where its cells give 323, and 22 to 53 as
    Caffe's range on the M40, where they give 22 to 40.
  - Theano ran with its memory pool at 95%, and has no VGG-A time on the K80 or the M40.
