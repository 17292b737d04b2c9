"""Writes full-size networks from keras.applications, with random weights, as TFLite files or SavedModels."""

import argparse
import contextlib
import io
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ARCHITECTURES = {
    "mobilenet_v1": ("MobileNet", 224),
    "mobilenet_v2": ("MobileNetV2", 224),
    "resnet50": ("ResNet50", 224),
    "inception_v3": ("InceptionV3", 299),
}
INT8 = "_int8"
NETWORKS = [*ARCHITECTURES, *(name + INT8 for name in ARCHITECTURES)]
SAVED = "_saved_model"
DYNAMIC = "_dynamic"
SAVED_MODELS = [name + SAVED + shapes for name in (*ARCHITECTURES, "lstm") for shapes in ("", DYNAMIC)]
LSTM_UNITS, LSTM_STEPS, LSTM_FEATURES = 128, 100, 128


def random_images(count: int, side: int, seed: int) -> NDArray[np.float32]:
    return np.random.default_rng(seed).uniform(-1, 1, (count, side, side, 3)).astype(np.float32)


def build(name: str) -> Any:
    """A network that gives logits, and whose activations stay near unit size from end to end."""
    import keras

    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    application, side = ARCHITECTURES[name]
    make = getattr(keras.applications, application)
    model = make(weights=None, input_tensor=keras.Input((side, side, 3), batch_size=1), classifier_activation=None)

    # Untrained batch norms let the activations vanish, and then any answer would pass. With no momentum, one
    # batch sets their statistics.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(random.normal(0.2, 0.2, layer.beta.shape))
    model(random_images(8, side, 1), training=True)
    return model


def build_lstm() -> Any:
    import keras

    keras.utils.set_random_seed(0)
    steps = keras.Input((LSTM_STEPS, LSTM_FEATURES), batch_size=1)
    return keras.Model(steps, keras.layers.LSTM(LSTM_UNITS)(steps))


def with_open_shapes(model: Any) -> Any:
    """The same weights, for any batch and any extents but the last."""
    import keras

    *open_axes, features = model.input_shape[1:]
    opened = keras.Input((*(None for _ in open_axes), features))
    clone = keras.models.clone_model(model, keras.tree.map_structure(lambda _: opened, model.input))
    clone.set_weights(model.get_weights())
    return clone


def export(name: str, folder: Path) -> None:
    import tensorflow as tf

    architecture = name.partition(SAVED)[0]
    model = build_lstm() if architecture == "lstm" else build(architecture)
    if name.endswith(DYNAMIC):
        model = with_open_shapes(model)
    shutil.rmtree(folder, ignore_errors=True)
    model.export(str(folder), verbose=False, input_signature=[tf.TensorSpec(model.input_shape, name="input")])


def convert(model: Any, quantize: bool) -> bytes:
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([random_images(1, model.input_shape[1], seed)] for seed in range(2))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    with contextlib.redirect_stdout(io.StringIO()):
        return bytes(converter.convert())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NETWORKS + SAVED_MODELS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    partial = arguments.output.with_suffix(".partial")
    if arguments.name in SAVED_MODELS:
        export(arguments.name, partial)
    else:
        partial.write_bytes(convert(build(arguments.name.removesuffix(INT8)), arguments.name.endswith(INT8)))
    partial.replace(arguments.output)


if __name__ == "__main__":
    main()
