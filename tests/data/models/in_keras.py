import keras
import numpy as np
from keras import layers, ops


def two_inputs(batch):
    image, tokens = keras.Input((8, 8, 3)), keras.Input((5,), dtype="int32")
    seen = layers.BatchNormalization()(layers.Conv2D(8, 3)(image))
    seen = layers.Flatten()(layers.DepthwiseConv2D(3)(layers.ReLU()(seen)))
    read = layers.Embedding(20, 8)(tokens)
    read = layers.LSTM(6)(layers.MultiHeadAttention(2, 4, dropout=0.1)(read, read))
    both = layers.Dropout(0.3)(layers.Concatenate()([seen, read]))
    model = keras.Model([image, tokens], layers.Dense(40)(both))
    inputs = np.random.randn(batch, 8, 8, 3), np.random.randint(0, 20, (batch, 5))
    targets = np.random.randn(batch, 40).astype("float32")
    return model, inputs, lambda outputs: ops.mean(ops.square(ops.subtract(outputs, targets)))
