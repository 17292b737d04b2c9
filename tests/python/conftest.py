import os
import subprocess

import numpy as np
import pytest

# On some CPUs TensorFlow would use oneDNN, whose convolutions give empty batches the wrong shape.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

pytest.register_assert_rewrite("harness")

from tflite_builder import ModelBuilder, small_network  # noqa: E402


@pytest.fixture(autouse=True, scope="session")
def cache_of_the_tests(tmp_path_factory):
    """The tests share one cache, as a user's compilations do, and leave the user's own alone."""
    base = tmp_path_factory.getbasetemp()
    os.environ["KILN_CACHE_DIR"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
    os.environ["KILN_CACHE_SIZE"] = "200M"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of a cache that starts empty."""
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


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


@pytest.fixture(scope="session")
def c_prefix(tmp_path_factory):
    """What the C archive holds, moved away from where it was installed."""
    from harness import BUILD

    folder = tmp_path_factory.mktemp("c_prefix")
    subprocess.run(["cmake", "--install", BUILD, "--component", "c", "--prefix", folder / "installed"], check=True)
    return (folder / "installed").rename(folder / "moved")
