title: MNIST
source: Yann LeCun, Corinna Cortes and Christopher Burges, yann.lecun.com/exdb/mnist
licence: CC BY-SA 3.0
format: idx
sample: [1, 28, 28]
classes: 10
url: https://storage.googleapis.com/cvdf-datasets/mnist/
train:
  samples: 60000
  files:
    - name: train-images-idx3-ubyte
      bytes: 47040016
      sha256: ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db
    - name: train-labels-idx1-ubyte
      bytes: 60008
      sha256: 65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5
test:
  samples: 10000
  files:
    - name: t10k-images-idx3-ubyte
      bytes: 7840016
      sha256: 0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7
    - name: t10k-labels-idx1-ubyte
      bytes: 10008
      sha256: ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2
gzipped: true
gzipped_bytes: 11600000
