"""Trains the demo's classifier, and writes digits.tflite and a sample that it has not seen.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI
Machine Learning Repository, CC BY 4.0). Needs the packages in tools/requirements/bench.txt.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

HERE = Path(__file__).resolve().parent
BRIGHTEST = 16


def main() -> None:
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images = (digits.images[..., np.newaxis] / BRIGHTEST).astype(np.float32)
    train_x, test_x, train_y, test_y = train_test_split(images, digits.target, test_size=0.2, random_state=0)

    layers = [
        keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
        keras.layers.SeparableConv2D(32, 3, padding="same", activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Conv2D(32, 3, padding="same", activation="relu"),
        keras.layers.Flatten(),
        keras.layers.Dense(10, activation="softmax"),
    ]
    model = keras.Sequential([keras.Input((8, 8, 1), name="image"), *layers])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(train_x, train_y, epochs=30, verbose=0)

    forward = tf.function(lambda image: {"scores": model(image)})
    concrete = forward.get_concrete_function(tf.TensorSpec((1, 8, 8, 1), tf.float32, name="image"))
    (HERE / "digits.tflite").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert())
    sample = list(test_y).index(3)
    np.save(HERE / "three.npy", test_x[sample : sample + 1])
    print(f"accuracy on {len(test_y)} held-out digits: {model.evaluate(test_x, test_y, verbose=0)[1]:.1%}")


if __name__ == "__main__":
    main()
