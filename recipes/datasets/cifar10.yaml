title: CIFAR-10
source: Alex Krizhevsky, www.cs.toronto.edu/~kriz/cifar.html
licence: none is stated
format: cifar-binary
sample: [3, 32, 32]
classes: 10
url: https://www.cs.toronto.edu/~kriz/
# Not the Python edition, whose pickles can run code when they are loaded.
archive:
  name: cifar-10-binary.tar.gz
  bytes: 170052171
  sha256: c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd
train:
  samples: 50000
  files:
    - {name: data_batch_1.bin, bytes: 30730000}
    - {name: data_batch_2.bin, bytes: 30730000}
    - {name: data_batch_3.bin, bytes: 30730000}
    - {name: data_batch_4.bin, bytes: 30730000}
    - {name: data_batch_5.bin, bytes: 30730000}
test:
  samples: 10000
  files:
    - {name: test_batch.bin, bytes: 30730000}
