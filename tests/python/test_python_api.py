import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_close, litert, run
from tflite_builder import SAME, ModelBuilder, options, small_network


@pytest.fixture(scope="module")
def session():
    return tk.Session(tk.compile(small_network().build()))


@pytest.fixture(scope="module")
def large():
    """A convolution that is worth several threads."""
    m = ModelBuilder()
    table = options("Conv2D", padding=SAME, strideH=1, strideW=1)
    m.op("CONV_2D", [m.input(m.floats(1, 40, 40, 16)), m.floats(32, 3, 3, 16), m.floats(32)], table)
    return tk.compile(m.build()), m.feeds


def test_paths_bytes_and_saved_libraries_agree(network):
    content = Path("model.tflite").read_bytes()
    tk.compile(content).save(Path("saved.so"))
    for library in (
        tk.compile("model.tflite"),
        tk.compile(Path("model.tflite")),
        tk.compile(bytearray(content)),
        "saved.so",
    ):
        results = tk.Session(library).run({"image": network.feeds[0]})
        assert list(results) == ["scores"]
        assert_close(results.values(), litert(content, network.feeds))


def test_ports(session):
    assert session.inputs == [tk.TensorInfo("image", (1, 8, 8, 3), np.dtype("float32"), 0.0, 0)]
    assert [(port.name, port.shape, port.dtype) for port in session.outputs] == [("scores", (1, 4), "float32")]


def test_arrays_need_not_be_dense_aligned_or_native(session):
    image = small_network().feeds[0]
    expected = session.run([image])["scores"]
    unaligned = np.frombuffer(b"\0" + image.tobytes(), np.float32, offset=1).reshape(image.shape)
    strided = np.repeat(image, 2, axis=3)[..., ::2]
    for array in (np.asfortranarray(image), strided, unaligned, image.astype(">f4"), image.tolist()):
        np.testing.assert_array_equal(session.run([array])["scores"], expected)
    np.testing.assert_array_equal(session.run(image)["scores"], expected)


IMAGE = np.zeros((1, 8, 8, 3), np.float32)


@pytest.mark.parametrize(
    ("feeds", "pattern"),
    [
        ([IMAGE[0]], r"input 'image' must have the shape \[1, 8, 8, 3\], not \[8, 8, 3\]; reshape it"),
        ([IMAGE.reshape(1, 3, 8, 8)], r"input 'image' must have the shape \[1, 8, 8, 3\], not \[1, 3, 8, 8\]"),
        ([IMAGE.astype(np.int32)], "input 'image' must be float32, not int32; convert it with astype"),
        ([IMAGE.astype(np.float64)], "input 'image' must be float32, not float64"),
        ([[[1], [1, 2]]], "input 'image' is not an array of numbers"),
        ([IMAGE, IMAGE], r"2 arrays were given for the inputs \['image'\]"),
        ({"picture": IMAGE}, r"there is no input 'picture'; the inputs are \['image'\]"),
        ({}, r"the inputs \['image'\] are missing"),
        (None, "run takes a dict from names to arrays, or a list of arrays, not NoneType"),
    ],
)
def test_bad_feeds(session, feeds, pattern):
    with pytest.raises(tk.Error, match=f"^<bytes>: {pattern}"):
        session.run(feeds)


@pytest.mark.parametrize(
    ("keywords", "pattern"),
    [
        ({"target": "pentium9"}, "unknown CPU; the nearest are"),
        ({"opt_level": 4}, "the optimisation level must be from 0 to 3, not 4"),
        ({"disabled_passes": ["fusion"]}, "there is no pass 'fusion' to disable; choose from fold_constants"),
        ({"outputs": ["logit"]}, "there is no tensor 'logit'; the nearest are 'logits'"),
        ({"outputs": "logits"}, "the option outputs must be a list of names"),
        ({"shapes": {"x": (1,)}}, "a shape is given for 'x', which is not an input; choose from 'image'"),
        ({"shapes": {"image": (8, 8)}}, r"the shape \[8, 8\] for input 'image' must have as many axes as the model's"),
        ({"shapes": {"image": (1, 8, 8, 4)}}, r"node 0 \(CONV_2D 'conv'\): .* check any shapes that you gave"),
        ({"shapes": {"image": (1, 8.5, 8, 3)}}, "options hold strings, integers"),
    ],
)
def test_bad_options(keywords, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.compile(small_network().build(), **keywords)


def test_bad_arguments(network):
    with pytest.raises(tk.Error, match="the model must be a path or the bytes"):
        tk.compile(42)
    with pytest.raises(tk.Error, match="threads must be from 1 to 1024, not 0"):
        tk.Session("any.so", threads=0)
    with pytest.raises(tk.Error, match=r"model.tflite: this is not a shared library that Tensorkiln compiled"):
        tk.Session("model.tflite")
    with pytest.raises(tk.Error, match=r"absent/m.so: cannot write it: No such file or directory"):
        tk.compile("model.tflite").save("absent/m.so")


def test_shapes_and_cuts(network):
    content = network.build()
    images = network.floats(3, 5, 11, 3)
    (mean,) = run(content, [images], shapes={"image": np.array(images.shape)}, outputs=["mean"])
    assert mean.shape == (3, 6)
    halves = run(content, [mean[:1]], inputs=["mean"])
    assert_close(halves, [run(content, [images], shapes={"image": images.shape})[0][:1]])


def test_a_bad_index_is_an_error_and_the_session_lives_on(m):
    m.op("GATHER", [np.float32([10, 20, 30]), m.input(np.int32([0, 0]))], options("Gather"), result="picked")
    session = tk.Session(tk.compile(m.build()))
    for index in (3, -1, 2**31 - 1):
        with pytest.raises(tk.Error, match=r"node 0 \(GATHER 'picked'\): an index is out of range"):
            session.run([[0, index]])
    assert session.run([[2, 1]])["picked"].tolist() == [30, 20]


def test_a_replaced_library_is_loaded_afresh(network):
    sessions = []
    for seed in (1, 2):
        tk.compile(small_network(seed).build()).save("same.so")
        sessions.append(tk.Session("same.so"))
    for seed, session in zip((1, 2), sessions, strict=True):
        assert_close(session.run(network.feeds).values(), litert(small_network(seed).build(), network.feeds))


def test_a_library_outlives_its_model_s_file(network):
    library = tk.compile("model.tflite")
    Path("model.tflite").write_bytes(b"")
    assert_close(tk.Session(library).run(network.feeds).values(), litert(network.build(), network.feeds))


def test_compiling_gives_the_same_bytes_from_any_thread(network):
    def build(index):
        Path(str(index)).mkdir()
        tk.compile("model.tflite").save(f"{index}/m.so")
        return Path(f"{index}/m.so").read_bytes()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(build, range(6)))) == 1


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_change_no_bit_and_may_share_a_session(large, threads):
    library, (image,) = large
    alone, shared = tk.Session(library), tk.Session(library, threads=threads)
    images = [image + i for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for array, results in zip(images, pool.map(shared.run, images), strict=True):
            assert_close(results.values(), alone.run(array).values(), tolerance=0)


def test_threads_exist_only_while_asked_for(large):
    def thread_count():
        return len(list(Path("/proc/self/task").iterdir()))

    before = thread_count()
    sessions = [tk.Session(large[0]), tk.Session(large[0], threads=4)]
    assert thread_count() <= before + 3
    assert thread_count() > before
    sessions.clear()
    assert thread_count() <= before + 1  # A joined thread may linger in /proc for a moment.


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_run_and_destroy(large):
    library, feeds = large
    session = tk.Session(library, threads=4)
    (expected,) = session.run(feeds).values()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        (got,) = session.run(feeds).values()
        del session
        os._exit(0 if np.array_equal(got, expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_denormals_are_flushed_inside_a_run_alone(m):
    m.op("MUL", [m.input(np.float32([1e-40, 1])), np.float32([2, 2])], options("Mul"))
    assert run(m.build(), m.feeds)[0].tolist() == [0, 2]
    assert (m.feeds[0] * 2)[0] > 0


def test_compiling_leaves_the_process_alone(network):
    script = """
import re
def handlers(): return re.search("SigCgt.*", open("/proc/self/status").read())[0]
import threading; threading.Thread(target=int).start()
import ai_edge_litert.interpreter, tensorkiln as tk
before = handlers()
tk.Session(tk.compile("model.tflite"))
assert handlers() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    library = Path(tk.__file__).with_name("libkiln.so")
    exported = subprocess.run(
        ["nm", "-D", "--defined-only", "-j", library], capture_output=True, text=True
    ).stdout.split()
    assert exported
    assert all(symbol.startswith("kiln_") for symbol in exported)


def test_bound_arrays_serve_many_runs(network):
    library = tk.compile("model.tflite")
    binding = tk.Session(library).bind(network.feeds)
    for image in (network.feeds[0], -network.feeds[0]):
        binding.inputs["image"][:] = image
        binding.run()
        assert_close(binding.outputs.values(), litert(network.build(), [image]))
    with pytest.raises(tk.Error, match="must be float32"):
        tk.Session(library).bind([network.feeds[0].astype(float)])
    with pytest.raises(tk.Error, match="'scores' has run-time extents"):
        tk.Session(tk.compile("model.tflite", shapes={"image": (None, 8, 8, 3)})).bind(network.feeds)
