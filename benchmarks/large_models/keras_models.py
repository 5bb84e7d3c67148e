"""Makes image networks with Keras and the converter, with random weights: `python -m ... FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.keras import layers

#: MobileNetV2's stages at an output stride of 16: expansion, channels, blocks, stride and dilation.
_STAGES = [
    (1, 16, 1, 1, 1),
    (6, 24, 2, 2, 1),
    (6, 32, 3, 2, 1),
    (6, 64, 4, 2, 1),
    (6, 96, 3, 1, 1),
    (6, 160, 3, 1, 2),
    (6, 320, 1, 1, 2),
]
_SIDE, _CLASSES = 513, 21


def _normalized(layer, x, *, linear=False):
    x = layers.BatchNormalization()(layer(x))
    return x if linear else layers.ReLU(6)(x)


def _inverted_residual(x, expansion, channels, stride, dilation):
    y = x if expansion == 1 else _normalized(layers.Conv2D(expansion * x.shape[-1], 1), x)
    y = _normalized(layers.DepthwiseConv2D(3, stride, "same", dilation_rate=dilation), y)
    y = _normalized(layers.Conv2D(channels, 1), y, linear=True)
    return layers.Add()([x, y]) if x.shape == y.shape else y


def deeplab():
    """DeepLab v3 on MobileNetV2, which gives each pixel's scores."""
    image = tf.keras.Input((_SIDE, _SIDE, 3), batch_size=1)
    x = _normalized(layers.Conv2D(32, 3, 2, "same"), image)
    for expansion, channels, blocks, stride, dilation in _STAGES:
        for block in range(blocks):
            x = _inverted_residual(x, expansion, channels, 1 if block else stride, dilation)
    side = x.shape[1]
    pooled = layers.Conv2D(256, 1, activation="relu")(layers.AveragePooling2D(side)(x))
    x = layers.Concatenate()([layers.Resizing(side, side)(pooled), _normalized(layers.Conv2D(256, 1), x)])
    scores = layers.Conv2D(_CLASSES, 1)(_normalized(layers.Conv2D(256, 1), x))
    return tf.keras.Model(image, layers.Resizing(_SIDE, _SIDE)(scores))


def converted(network, *, int8):
    images = np.random.default_rng(0).uniform(-1, 1, (2, *network.input_shape[1:])).astype(np.float32)
    # Untrained, the activations would vanish or explode; measured statistics keep them as in a real model.
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    network(images[: network.input_shape[0]], training=True)
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in images)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


if __name__ == "__main__":
    tf.keras.utils.set_random_seed(0)
    folder = Path(sys.argv[1])
    (folder / "deeplab-int8.tflite").write_bytes(converted(deeplab(), int8=True))
    resnet = tf.keras.applications.ResNet50(weights=None)
    (folder / "resnet50.tflite").write_bytes(converted(resnet, int8=False))
