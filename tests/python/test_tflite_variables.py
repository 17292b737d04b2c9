"""Resource variables, and signatures that share them, against LiteRT."""

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import assert_close
from litert_runs import assert_series_matches, convert_signatures, interpreter_for
from tflite_builder import ModelBuilder, add_subgraph, options

VECTOR = tf.TensorSpec([3], name="x")


@pytest.fixture(scope="module")
def account():
    """Three signatures around one total, and a matrix that two of them multiply by."""
    matrix = ModelBuilder().floats(3, 2048)
    module = tf.Module()
    module.total = tf.Variable([1.0, 2.0, 3.0])
    module.calls = tf.Variable(0)

    def add(x):
        module.total.assign_add(x)
        return {"calls": module.calls.assign_add(1), "wide": x[None] @ matrix}

    def repeat(x, count):
        def step(i):
            tf.cond(i % 2 == 0, lambda: module.total.assign(module.total * x), lambda: module.total.assign_sub(x))
            return [i + 1]

        tf.while_loop(lambda i: i < count, step, [0])
        return {"same": x + 1}

    def peek(x):
        return {"total": module.total + x, "wide": module.total[None] @ matrix}

    count = tf.TensorSpec([], tf.int32, "count")
    return convert_signatures(module, add=(add, VECTOR), peek=(peek, VECTOR), repeat=(repeat, VECTOR, count))


def assert_calls_match(content, session, calls):
    interpreter = interpreter_for(content)
    for key, feeds in calls:
        expected = interpreter.get_signature_runner(key)(**feeds)
        results = session.run(feeds, signature=key)
        keys = [port.alias for port in session.signatures[key].outputs]
        assert_close(results.values(), [expected[name] for name in keys])


def test_signatures_share_their_variables(m, account):
    session = tk.Session(tk.compile(account, signature="*"))
    assert list(session.signatures) == ["add", "peek", "repeat"]
    counts = {"repeat": {"count": np.array(5, np.int32)}}
    keys = ["peek", "add", "peek", "repeat", "peek", "add", "repeat", "peek"]
    calls = [(key, {"x": m.floats(3), **counts.get(key, {})}) for key in keys]
    assert_calls_match(account, session, calls)
    session.reset()
    assert_calls_match(account, session, calls)


def test_some_signatures_in_the_order_given_share_their_weights(m, account):
    both = tk.compile(account, signature=["peek", "add"], executor="static")
    assert list(both.signatures) == ["peek", "add"]
    assert both.summary["weight_bytes"] < 1.5 * tk.compile(account, signature="add").summary["weight_bytes"]
    assert_calls_match(account, tk.Session(both), [(key, {"x": m.floats(3)}) for key in ("add", "peek", "add")])


def test_the_default_is_the_first_subgraph_alone(account):
    assert list(tk.compile(account).signatures) == ["add"]


def test_a_variable_that_no_chosen_signature_assigns_is_a_constant(m, account):
    library = tk.compile(account, signature="peek")
    assert library.summary["state_bytes"] == 0
    assert_calls_match(account, tk.Session(library), [("peek", {"x": m.floats(3)})])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"signature": "add,peak"}, "there is no signature 'peak'; choose from 'add', 'peek', 'repeat'"),
        ({"signature": "add,add"}, "the signature 'add' is listed twice"),
        ({"signature": "*", "outputs": ["wide"]}, "inputs and outputs can cut only one signature, not 3"),
        ({"signature": "*", "shapes": {"y": [3]}}, "a shape is given for 'y', which is not an input"),
        ({"shapes": {"x": [2, 3]}}, "must have as many axes"),
    ],
)
def test_bad_choices(account, keywords, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(account, **keywords)


def handle(m, name):
    return m.op("VAR_HANDLE", [], options("VarHandle", container="", sharedName=name), dtype="resource")


def initialise(m, **values):
    inner, index = add_subgraph(m)
    for name, value in values.items():
        inner.operator("ASSIGN_VARIABLE", [handle(inner, name), value(inner) if callable(value) else value], [])
    m.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=index))


def accumulate(m, name, x):
    """Returns the variable's earlier value."""
    variable = handle(m, name)
    before = m.op("READ_VARIABLE", [variable], shape=(3,), result=name)
    m.operator("ASSIGN_VARIABLE", [variable, m.op("ADD", [before, x], options("Add"), shape=(3,))], [])
    return before


def test_an_initialiser_may_compute_and_read(m):
    def doubled(inner):
        first = inner.op("READ_VARIABLE", [handle(inner, "a")], shape=(3,))
        return inner.op("ADD", [first, first], options("Add"), shape=(3,))

    initialise(m, a=m.floats(3), b=doubled)
    x = m.input(m.floats(3))
    content = m.build(accumulate(m, "a", x), accumulate(m, "b", x), accumulate(m, "a", x))
    assert_series_matches(content, [[m.floats(3)] for _ in range(3)], executor="static")


def test_a_cut_keeps_the_updates_of_the_variables_that_it_reads(m):
    first = m.floats(3)
    initialise(m, a=first, b=m.floats(3))
    x, y = m.input(m.floats(3), "x"), m.input(m.floats(3), "y")
    content = m.build(accumulate(m, "a", x), accumulate(m, "b", y))
    session = tk.Session(tk.compile(content, inputs=["x"], outputs=["a"]))
    for call in range(3):
        assert_close(session.run(m.feeds[:1]).values(), [first + call * m.feeds[0]])


def test_a_variable_keeps_its_shape(m):
    initialise(m, a=m.floats(3))
    x = m.input(m.floats(3), "x")
    variable = handle(m, "a")
    before = m.op("READ_VARIABLE", [variable], shape=(3,))
    m.operator("ASSIGN_VARIABLE", [variable, x], [])
    content = m.build(before)
    with pytest.raises(
        tk.UnsupportedError, match=r"it assigns float32\[4\] to the variable 'a', which is float32\[3\]"
    ):
        tk.compile(content, shapes={"x": [4]})
    session = tk.Session(tk.compile(content, shapes={"x": [None]}))
    session.run(m.feeds)
    with pytest.raises(tk.Error, match=r"ASSIGN_VARIABLE.*disagree"):
        session.run([m.floats(4)])
    assert_close(session.run([m.floats(3)]).values(), m.feeds)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda m: m.op("READ_VARIABLE", [handle(m, "a")], shape=(3,)),
            "the variable 'a', which nothing gives a value",
        ),
        (lambda m: m.op("READ_VARIABLE", [np.int32(0)]), "is not the handle of a variable"),
        (lambda m: handle(m, "a"), "is the handle of a variable; name a tensor"),
        (lambda m: (accumulate(m, "a", m.floats(3)), initialise(m, a=m.floats(3)))[0], "after its first use"),
        (lambda m: m.op("READ_VARIABLE", [handle(m, "a")], shape=(2**30,)), "over the limit of 256 MiB"),
    ],
)
def test_bad_variables(m, build, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build(build(m)))
