import os

import numpy as np
import pytest

# On some CPUs TensorFlow would use oneDNN, whose convolutions give empty batches the wrong shape.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

pytest.register_assert_rewrite("harness")

from tflite_builder import ModelBuilder, small_network  # noqa: E402


@pytest.fixture
def m():
    return ModelBuilder()


@pytest.fixture
def network(tmp_path, monkeypatch):
    """A working folder with model.tflite and its input, image.npy."""
    builder = small_network()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").write_bytes(builder.build())
    np.save("image.npy", builder.feeds[0])
    return builder
