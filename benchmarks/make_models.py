"""Writes full-size networks from keras.applications, with random weights, as TFLite files."""

import argparse
import contextlib
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

NETWORKS = {"mobilenet_v1": "MobileNet", "mobilenet_v2": "MobileNetV2", "resnet50": "ResNet50"}
SIDE = 224


def build(name: str) -> Any:
    """A network that gives logits, and whose activations stay near unit size from end to end."""
    import keras

    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    make = getattr(keras.applications, NETWORKS[name])
    model = make(weights=None, input_tensor=keras.Input((SIDE, SIDE, 3), batch_size=1), classifier_activation=None)

    # Untrained batch norms let the activations vanish, and then any answer would pass. With no momentum, one
    # batch sets their statistics.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(random.normal(0.2, 0.2, layer.beta.shape))
    model(random.uniform(-1, 1, (8, SIDE, SIDE, 3)).astype(np.float32), training=True)
    return model


def convert(model: Any) -> bytes:
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    with contextlib.redirect_stdout(io.StringIO()):
        return bytes(converter.convert())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    partial = arguments.output.with_suffix(".partial")
    partial.write_bytes(convert(build(arguments.name)))
    partial.replace(arguments.output)


if __name__ == "__main__":
    main()
