"""Writes Keras models with random weights, to try the whole-model check on other architectures.

python -m benchmarks.whole_models.keras_models FOLDER
"""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from circlecheck.oracle.ir import Array


def _images(size: int, count: int = 32) -> Array:
    """Patches with noise, from 0 to 1."""
    rng = np.random.default_rng(0)
    patches = rng.random((count, 4, 4, 3)).repeat(size // 4, 1).repeat(size // 4, 2)
    share = rng.random((count, 1, 1, 1))
    return (share * patches + (1 - share) * rng.random(patches.shape)).astype(np.float32)


def _sequences(steps: int, width: int) -> Array:
    return np.random.default_rng(0).normal(size=(32, steps, width)).astype(np.float32)


def mobilenet_v3() -> tuple[keras.Model, Array]:
    """MobileNetV3-Small, whose batch norms are fitted to data so that activations keep their size."""
    model = keras.applications.MobileNetV3Small(
        (96, 96, 3), weights=None, classes=100, include_preprocessing=False
    )
    data, rng = 4 * _images(96) - 2, np.random.default_rng(0)
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(rng.normal(0.5, 0.5, layer.beta.shape))
    model(data, training=True)
    # Scores as decided as a trained classifier's.
    logits = model.get_layer("logits")
    logits.kernel.assign(logits.kernel * 2 / np.std(keras.Model(model.input, logits.output)(data)))
    return model, data


def unet() -> tuple[keras.Model, Array]:
    def block(x, width):
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", activation="relu", kernel_initializer="he_normal")(x)
        return x

    image = x = keras.Input((48, 48, 3))
    skips = []
    for width in 8, 16, 32:
        skips.append(block(x, width))
        x = layers.MaxPool2D()(skips[-1])
    x = block(x, 64)
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, 2, kernel_initializer="he_normal")(x)
        x = block(layers.Concatenate()([x, skip]), skip.shape[-1])
    return keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid")(x)), 4 * _images(48) - 2


def transformer() -> tuple[keras.Model, Array]:
    tokens = x = keras.Input((16, 48))
    for _ in range(3):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 12)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(48)(layers.Dense(96, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(20)(layers.GlobalAveragePooling1D()(x))), _sequences(16, 48)


def lstm_gru() -> tuple[keras.Model, Array]:
    """Each recurrent layer converts to a WHILE."""
    frames = keras.Input((24, 12))
    x = layers.GRU(32)(layers.LSTM(32, return_sequences=True)(layers.Dense(16)(frames)))
    return keras.Model(frames, layers.Dense(8, "softmax")(x)), _sequences(24, 12)


MODELS = {
    mobilenet_v3: ("float", "float16", "dynamic_range", "int8"),
    unet: ("float", "int8"),
    transformer: ("float", "dynamic_range", "int8"),
    lstm_gru: ("float", "dynamic_range"),
}


def convert(saved: str, data: Array, kind: str) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(saved)
    if kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind == "int8":
        converter.representative_dataset = lambda: ([row[None]] for row in data)
    return converter.convert()


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for build, kinds in MODELS.items():
        keras.utils.set_random_seed(0)
        model, data = build()
        with tempfile.TemporaryDirectory() as saved:
            model.export(saved, input_signature=[tf.TensorSpec(data[:1].shape)], verbose=False)
            for kind in kinds:
                (folder / f"{build.__name__}_{kind}.tflite").write_bytes(convert(saved, data, kind))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
