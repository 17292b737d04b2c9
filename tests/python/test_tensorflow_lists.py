import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import list_ops

import tensorkiln as tk
from tensorflow_graphs import Graph1, assert_runs_like, check, floats, ints, placeholder, session_of, spec, trace

COUNT = spec(dtype=tf.int32)
F32 = tf.float32


def test_list_operators():
    def function(x, index):
        items = list_ops.tensor_list_from_tensor(x, [3])
        pushed = list_ops.tensor_list_push_back(items, x[0] * 2)
        shorter, last = list_ops.tensor_list_pop_back(pushed, F32)
        places = tf.stack([index + 2, 0])
        lists = [
            pushed,
            shorter,
            list_ops.tensor_list_set_item(items, index, last),
            list_ops.tensor_list_set_item(items, index + 5, last, resize_if_index_out_of_bounds=True),
            tf.raw_ops.TensorListResize(input_handle=items, size=index * 6),
            list_ops.tensor_list_scatter(x[:2], places, [3]),
            list_ops.tensor_list_scatter(x[:2], places, input_handle=items),
            list_ops.tensor_list_reserve([2], index, F32),
        ]
        return (
            [list_ops.tensor_list_stack(each, F32) for each in lists],
            list_ops.tensor_list_length(pushed),
            list_ops.tensor_list_element_shape(items, tf.int64),
            list_ops.tensor_list_gather(pushed, [index, 0, index], F32),
            tf.raw_ops.TensorListConcat(input_handle=items, element_dtype=F32, element_shape=[3]),
        )

    concrete = trace(function, spec(None, 3), COUNT)
    assert_runs_like(session_of(concrete), concrete, [floats(4, 3), ints(1)], [floats(2, 3), ints(0)])


def test_elements_of_different_shapes():
    def function(x, lengths):
        pieces = list_ops.tensor_list_split(x, [-1, 2], tf.cast(lengths, tf.int64))
        changed = list_ops.tensor_list_set_item(pieces, 0, x[:3] + 1)
        return (
            list_ops.tensor_list_get_item(pieces, 2, F32),
            list_ops.tensor_list_concat(list_ops.tensor_list_push_back(changed, x), F32),
            list_ops.tensor_list_gather(changed, [0, 0], F32),
        )

    concrete = trace(function, spec(None, 2), spec(None, dtype=tf.int32))
    session = session_of(concrete)
    assert_runs_like(session, concrete, [floats(6, 2), ints(1, 0, 5)], [floats(4, 2), ints(0, 1, 1, 2)])
    with pytest.raises(tk.Error, match="do not add up"):
        session.run([floats(6, 2), ints(1, 1, 1)])


def collect(x, count):
    """Arrays whose elements' shapes are first known inside the loop, and are the same or not."""

    def step(i, same, different, some):
        some = tf.cond(x[i, 0] > 0, lambda: some.write(some.size(), x[i]), lambda: some)
        return i + 1, same.write(i, x[i] * 2), different.write(count - 1 - i, x[: i + 1]), some

    arrays = (
        tf.TensorArray(F32, count),
        tf.TensorArray(F32, count, infer_shape=False, clear_after_read=False),
        tf.TensorArray(F32, 0, dynamic_size=True, element_shape=[2]),
    )
    _, same, different, some = tf.while_loop(lambda i, *_: i < count, step, (0, *arrays))
    return same.stack(), different.concat(), different.read(0), some.stack()


COLLECT_FEEDS = [[floats(6, 2), ints(5)], [-np.abs(floats(2, 2)), ints(1)]]


def test_lists_in_a_loop():
    check(collect, [spec(None, 2), COUNT], *COLLECT_FEEDS)


def test_tensor_arrays_in_a_loop():
    graph = Graph1(lambda: collect(placeholder("x", None, 2), placeholder("count", dtype=tf.int32)))
    graph.check(*[{"x": x, "count": count} for x, count in COLLECT_FEEDS])


def test_pass_that_reads_what_the_one_before_wrote():
    def function(x):
        def step(i, sums):
            return i + 1, sums.write(i, x[i] + tf.cond(i > 0, lambda: sums.read(i - 1), lambda: tf.zeros_like(x[0])))

        count = tf.shape(x)[0]
        return tf.while_loop(lambda i, _: i < count, step, (0, tf.TensorArray(F32, count)))[1].stack()

    check(function, [spec(None, None)], [floats(4, 3)], [floats(1, 2)])


def test_tensor_array_operators():
    def build():
        x = placeholder("x", 4, 2)
        scattered = tf.TensorArray(F32, 4, clear_after_read=False).scatter([2, 0, 3, 1], x)
        pieces = tf.TensorArray(F32, 2, infer_shape=False, clear_after_read=False).split(x, [1, 3])
        even = tf.TensorArray(F32, 2).split(x, [2, 2])
        return scattered.gather([3, 0]), scattered.concat(), scattered.size(), pieces.read(1), even.stack()

    Graph1(build).check({"x": floats(4, 2)})


def test_map_and_scan_nest():
    def function(x):
        return tf.map_fn(lambda row: tf.scan(lambda total, value: total * 0.5 + value, row), x)

    check(function, [spec(None, None, 2)], [floats(3, 4, 2)], [floats(1, 2, 2)])


def test_list_of_complex_numbers():
    def function(x):
        rows = tf.map_fn(lambda row: row * row, tf.complex(x, x + 1))
        return tf.math.real(rows), tf.math.imag(rows)

    check(function, [spec(3, 2)], [floats(3, 2)])


def test_bad_index_or_shape_leaves_the_session_usable():
    def function(x, y, written, read):
        items = tf.TensorArray(F32, 2, infer_shape=False).write(0, x).write(written, y)
        return items.read(read), items.stack()

    session = session_of(trace(function, spec(None), spec(None), COUNT, COUNT))
    for size, written, read, message in [(3, 2, 0, "index"), (3, 1, -1, "index"), (2, 1, 0, "differ in shape")]:
        with pytest.raises(tk.Error, match=message):
            session.run([floats(3), floats(size), ints(written), ints(read)])
    x, y = floats(3), floats(3)
    assert_runs_like(session, lambda *_: (y, np.stack([x, y])), [x, y, ints(1), ints(1)])
