"""Other libraries' arrays as inputs, and the caller's memory as outputs."""

import array
import contextlib
import mmap
import sys
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import assert_close
from onnx_builder import GraphBuilder, run_onnxruntime, single_node

SHAPE = (256, 512)


class DLPackOnly:
    """A tensor of some other library."""

    def __init__(self, content, device=(1, 0)):
        self.content, self.device = content, device

    def __dlpack__(self, **keywords):
        return self.content.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.device


class OldDLPack(DLPackOnly):
    """Before version 1 of the protocol, which NumPy then takes to be read-only."""

    def __dlpack__(self, stream=None):
        return self.content.__dlpack__()

    def __array__(self, dtype=None, copy=None):
        return self.content


def mapped(content):
    memory = mmap.mmap(-1, content.nbytes)
    memory.write(content.tobytes())
    return memory


WRITABLE = {
    "numpy": np.copy,
    "dlpack": lambda content: DLPackOnly(content.copy()),
    "old dlpack": lambda content: OldDLPack(content.copy()),
    "memoryview": lambda content: memoryview(bytearray(content.tobytes())).cast("f", content.shape),
    "array": lambda content: array.array("f", content.tobytes()),
    "bytearray": lambda content: bytearray(content.tobytes()),
    "mmap": mapped,
}
READABLE = WRITABLE | {"bytes": np.ndarray.tobytes}


@pytest.fixture(scope="module")
def model():
    """From 'x' to 'negated' and 'magnitude', with ONNX Runtime's answers."""
    g = GraphBuilder()
    x = g.input(np.random.default_rng(0).normal(size=SHAPE).astype(np.float32), "x", ["rows", SHAPE[1]])
    proto = g.model(g.node("Neg", x, outputs=["negated"]), g.node("Abs", x, outputs=["magnitude"]))
    return proto, g.feeds["x"], run_onnxruntime(proto, g.feeds)


@pytest.fixture(scope="module")
def sessions(model):
    return {
        "fixed": tk.Session(tk.compile(model[0], dims={"rows": SHAPE[0]})),
        "open": tk.Session(tk.compile(model[0])),
    }


@contextlib.contextmanager
def assert_allocates_less_than(size):
    """NumPy tells tracemalloc of its arrays' memory."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


def empty():
    return np.zeros(SHAPE, np.float32)


@pytest.mark.parametrize("shapes", ["fixed", "open"])
@pytest.mark.parametrize("kind", READABLE)
def test_inputs_are_read_in_place(model, sessions, kind, shapes):
    _, x, expected = model
    value = READABLE[kind](x)
    for feeds in ({"x": value}, [value], value):
        out = [empty(), empty()]
        with assert_allocates_less_than(x.nbytes // 4):
            sessions[shapes].run(feeds, out=out)
        assert_close(out, expected, 0)


def test_a_copy_would_be_noticed(model, sessions):
    _, x, expected = model
    strided, out = DLPackOnly(np.asfortranarray(x)), [empty(), empty()]
    with pytest.raises(AssertionError), assert_allocates_less_than(x.nbytes // 4):
        sessions["fixed"].run([strided], out=out)
    assert_close(out, expected, 0)


@pytest.mark.parametrize("shapes", ["fixed", "open"])
@pytest.mark.parametrize("kind", WRITABLE)
def test_outputs_are_written_in_place(model, sessions, kind, shapes):
    _, x, expected = model
    out = [WRITABLE[kind](empty()) for _ in expected]
    with assert_allocates_less_than(x.nbytes // 4):
        results = sessions[shapes].run([x], out=out)
    own = [np.frombuffer(getattr(value, "content", value), np.float32).reshape(SHAPE) for value in out]
    assert_close(own, expected, 0)
    assert [result.ctypes.data for result in results.values()] == [view.ctypes.data for view in own]


@pytest.mark.parametrize("shapes", ["fixed", "open"])
def test_outputs_that_are_left_out_are_new_arrays(model, sessions, shapes):
    _, x, expected = model
    given = empty()
    for out in ({"magnitude": given}, {"negated": None, "magnitude": given}, [None, given], (None, given)):
        given[:] = 0
        results = sessions[shapes].run([x], out=out)
        assert list(results) == ["negated", "magnitude"]
        assert results["magnitude"] is given
        assert_close(results.values(), expected, 0)


def test_neighbouring_parts_of_one_array_do_not_overlap(model, sessions):
    _, x, expected = model
    block = np.stack([empty(), x, empty()])
    sessions["fixed"].run([block[1]], out=[block[0], block[2]])
    assert_close(block[::2], expected, 0)


def read_only():
    return np.frombuffer(empty().tobytes(), np.float32).reshape(SHAPE)


def unaligned():
    return memoryview(bytearray(empty().nbytes + 1))[1:]


@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (lambda x: {"negated": empty().astype(float)}, "output 'negated' must be float32, not float64"),
        (lambda x: {"negated": empty().astype(">f4")}, "output 'negated' must be float32, not >f4"),
        (lambda x: {"negated": empty().reshape(-1)}, r"must have the shape \[256, 512\], not \[131072\]"),
        (lambda x: {"negated": bytearray(8)}, r"must have the shape \[256, 512\], not \[2\]"),
        (lambda x: {"negated": read_only()}, "output 'negated' is read-only"),
        (lambda x: {"negated": empty().tobytes()}, "output 'negated' is read-only"),
        (lambda x: {"negated": np.asfortranarray(empty())}, "must be contiguous in row-major order"),
        (lambda x: {"negated": unaligned()}, "must start at a multiple of 4 bytes"),
        (lambda x: {"negated": [0.0]}, "output 'negated' cannot be written into a list"),
        (lambda x: {"negated": DLPackOnly(empty(), (2, 1))}, "output 'negated' is on CUDA device 1"),
        (lambda x: {"magnitude": x}, "output 'magnitude' overlaps input 'x'"),
        (lambda x: [empty()] * 2, "output 'magnitude' overlaps output 'negated'"),
        (lambda x: [(both := np.zeros((511, 512), np.float32))[:256], both[255:]], "overlaps output 'negated'"),
        (lambda x: {"sum": empty()}, r"there is no output 'sum'; the outputs are \['negated', 'magnitude'\]"),
        (lambda x: [empty()], "1 arrays were given for the outputs"),
        (lambda x: 3, "out takes a dict from names to arrays, or a list of arrays, not int"),
    ],
)
def test_bad_outputs_are_refused_before_the_run(model, sessions, make, pattern):
    x = model[1].copy()
    with pytest.raises(tk.Error, match=pattern):
        sessions["fixed"].run([x], out=make(x))
    np.testing.assert_array_equal(x, model[1])


@pytest.mark.parametrize(
    ("rows", "pattern"),
    [(0, "does not fit"), (2, "does not fit"), (5, r"has the shape \[3, 512\] in this run, not \[5, 512\]")],
)
def test_an_open_output_must_have_the_shape_of_its_run(model, sessions, rows, pattern):
    _, x, expected = model
    room = np.full((8, 512), 7, np.float32)
    with pytest.raises(tk.Error, match=f"output 'negated' {pattern}"):
        sessions["open"].run([x[:3]], out={"negated": room[:rows]})
    assert (room[rows:] == 7).all()
    sessions["open"].run([x[:rows]], out={"negated": room[:rows]})
    np.testing.assert_array_equal(room[:rows], expected[0][:rows])


def test_an_output_whose_shape_depends_on_data():
    proto, feeds = single_node("NonZero", [np.float32([0, 3, 0, 4])])
    out = np.zeros((1, 2), np.int64)
    tk.Session(tk.compile(proto)).run(feeds, out=out)
    assert_close([out], run_onnxruntime(proto, feeds))


def test_a_tensor_on_another_device(model, sessions):
    _, x, expected = model
    with pytest.raises(tk.Error, match="input 'x' is on CUDA device 0; move it to the CPU"):
        sessions["fixed"].run([DLPackOnly(x, (2, 0))])
    # One that agrees to copy itself is let do so.
    assert_close(sessions["fixed"].run([OldDLPack(x, (2, 0))]).values(), expected, 0)


def test_a_tensor_that_cannot_be_exported(sessions):
    with pytest.raises(tk.Error, match=r"input 'x' cannot be seen as an array \(.*DLPack"):
        sessions["fixed"].run([DLPackOnly(np.zeros(SHAPE, object))])


def test_tensorflow_s_tensors(model, sessions):
    _, x, expected = model
    tensor, out = tf.constant(x), [empty(), empty()]
    with assert_allocates_less_than(x.nbytes // 4):
        sessions["fixed"].run([tensor], out=out)
    assert_close(out, expected, 0)
    with pytest.raises(tk.Error, match="input 'x' must be float32, not object"):
        sessions["fixed"].run([tf.constant(["text"])])


def test_runs_keep_no_references(model, sessions):
    x, out = model[1][:2].copy(), np.zeros((2, 512), np.float32)
    watched = [x, out, x.dtype]
    sessions["open"].run([x])
    before = list(map(sys.getrefcount, watched))
    for _ in range(10):
        sessions["open"].run({"x": x}, out={"negated": out})
        with contextlib.suppress(tk.Error):
            sessions["open"].run([x[:1]], out=[out, None])
    assert list(map(sys.getrefcount, watched)) == before
