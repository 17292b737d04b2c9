"""The cases for TensorFlow's plain operators. Each family's shapes follow from `n`, which may be 0."""

from tensorflow_families import data, elementwise, layers, signals

FAMILIES = elementwise.FAMILIES + layers.FAMILIES + data.FAMILIES + signals.FAMILIES
