title: Fashion-MNIST
source: Han Xiao, Kashif Rasul and Roland Vollgraf, zalandoresearch/fashion-mnist
licence: MIT
format: idx
sample: [1, 28, 28]
classes: 10
url: https://storage.googleapis.com/tensorflow/tf-keras-datasets/
# Debian's dataset-fashion-mnist. It is packed anew, so only unpacked checksums fit both.
installed: [/usr/share/datasets/fashion-mnist]
train:
  samples: 60000
  files:
    - name: train-images-idx3-ubyte
      bytes: 47040016
      sha256: c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
    - name: train-labels-idx1-ubyte
      bytes: 60008
      sha256: bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
test:
  samples: 10000
  files:
    - name: t10k-images-idx3-ubyte
      bytes: 7840016
      sha256: 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
    - name: t10k-labels-idx1-ubyte
      bytes: 10008
      sha256: 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34
gzipped: true
gzipped_bytes: 31000000
