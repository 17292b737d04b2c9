"""The fused recurrent operators against LiteRT. Each model runs several times, so that its state counts too."""

from functools import partial

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tensorkiln as tk
from harness import FULL, TARGETS, assert_close, assert_matches_litert, litert, run
from tflite_builder import Activation, ModelBuilder, options
from tosa_export import export

ABSENT = -1
GATES = range(4)


def assert_calls_match_litert(m, *outputs, calls=3):
    content = m.build(*outputs)
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    sessions = [tk.Session(tk.compile(content, target=target)) for target in TARGETS]
    # The reference model forgets variables between runs, so an exported graph's later calls are ours to make.
    verdict = tk.check(content)["tosa"]
    if FULL and verdict["compatible"] and not verdict["inexact"]:
        sessions.append(tk.Session(tk.compile(export(content)[0])))
    for call in range(calls):
        feeds = [np.roll(feed, call) for feed in m.feeds]
        for detail, feed in zip(interpreter.get_input_details(), feeds, strict=True):
            interpreter.set_tensor(detail["index"], feed)
        interpreter.invoke()
        expected = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
        assert all(array.min() < array.max() for array in expected)
        for session in sessions:
            assert_close(session.run(feeds).values(), expected)


def variable(m, shape, dtype="float32", name=None):
    index = m.tensor(shape, dtype, name)
    m.graph.tensors[index].isVariable = True
    return index


def weights(m, dtype, *shape, largest=0.7):
    """Each quantised tensor gets a scale of its own. Those labelled uint8 hold signed bytes all the same."""
    if dtype == "float32":
        return m.constant(m.floats(*shape) * np.float32(largest))
    limit = 32767 if dtype == "int16" else 127
    steps = m.random.integers(-limit, limit, shape, "int16" if dtype == "int16" else "int8", endpoint=True)
    return m.quantize(m.constant(steps.view(dtype)), m.random.uniform(0.5, 1) * largest / limit)


def bias(m, size, integer=False):
    return m.constant(m.random.integers(-9000, 9000, size, np.int32) if integer else m.floats(size))


def for_gates(make, coupled):
    return [ABSENT if coupled and gate == 0 else make() for gate in GATES]


def lstm_weights(
    m, dtype, features, cells, *, coupled=False, peepholes=False, projection=None, diagonal=False, integer=False
):
    outputs = projection or cells
    recurrent = ("float32", cells) if diagonal else (dtype, cells, outputs)
    seen = for_gates(lambda: weights(m, "int16" if integer else dtype, cells) if peepholes else ABSENT, coupled)
    return [
        *for_gates(lambda: weights(m, dtype, cells, features), coupled),
        *for_gates(lambda: weights(m, *recurrent), coupled),
        *seen[:3],
        *for_gates(lambda: bias(m, cells, integer), coupled),
        weights(m, dtype, outputs, cells) if projection else ABSENT,
        bias(m, outputs, integer) if projection and not coupled else ABSENT,
    ]


def lstm_options(shape, time_major, **fields):
    fields = {"fusedActivationFunction": Activation.TANH, **fields}
    if len(shape) == 2:
        return "LSTM", options("LSTM", **fields)
    return "UNIDIRECTIONAL_SEQUENCE_LSTM", options("UnidirectionalSequenceLSTM", timeMajor=time_major, **fields)


def lstm(m, dtype="float32", shape=(2, 3, 5), cells=7, *, time_major=False, norm=False, fields=None, **parts):
    batch = shape[1] if time_major else shape[0]
    inputs = [m.input(m.floats(*shape)), *lstm_weights(m, dtype, shape[-1], cells, **parts)]
    inputs += [variable(m, (batch, parts.get("projection", cells)), name="hidden"), variable(m, (batch, cells))]
    if norm:
        inputs += for_gates(lambda: m.floats(cells), parts.get("coupled"))
    name, table = lstm_options(shape, time_major, **(fields or {}))
    return m.op(name, inputs, table)


def integer_lstm(m, shape=(2, 3, 5), cells=8, *, time_major=False, norm=None, cell_bits=3, fields=None, **parts):
    """`norm` is the scale of the gates' sums before they are normalised."""
    batch = shape[1] if time_major else shape[0]
    x = m.quantize(m.input(m.integers("int8", *shape)), m.random.uniform(0.01, 0.05), m.random.integers(-128, 128))
    cell_output = (m.random.uniform(0.005, 0.008), m.random.integers(-20, 20))
    hidden = (m.random.uniform(0.01, 0.02), m.random.integers(-20, 20)) if "projection" in parts else cell_output
    inputs = [x, *lstm_weights(m, "int8", shape[-1], cells, integer=True, **parts)]
    inputs.append(m.quantize(variable(m, (batch, parts.get("projection", cells)), "int8"), *hidden))
    inputs.append(m.quantize(variable(m, (batch, cells), "int16", "cell"), 2.0 ** (cell_bits - 15)))
    if norm:
        inputs += for_gates(lambda: weights(m, "int16", cells, largest=3), parts.get("coupled"))
    name, table = lstm_options(shape, time_major, **(fields or {}))
    output = m.quantize(m.op(name, inputs, table, dtype="int8"), *hidden)
    sums = [m.quantize(m.tensor((0,), "int16"), (norm or 1) * m.random.uniform(1, 2)) for _ in GATES]
    m.graph.operators[-1].intermediates = [*sums, m.quantize(m.tensor((0,), "int8"), *cell_output)]
    return output


CLIPS = {"cellClip": 0.6, "projClip": 0.5}
SCHEMES = [("float32", False), ("int8", False), ("int8", True)]


@pytest.mark.parametrize(("dtype", "asymmetric"), SCHEMES)
def test_lstm(m, dtype, asymmetric):
    fields = {"asymmetricQuantizeInputs": asymmetric}
    assert_calls_match_litert(
        m,
        lstm(m, dtype, fields=fields),
        lstm(m, dtype, time_major=True, coupled=True, peepholes=True, projection=4, fields=fields),
        lstm(m, dtype, norm=True, peepholes=True, projection=4, fields=fields | CLIPS),
        lstm(m, dtype, diagonal=True, fields=fields | {"diagonalRecurrentTensors": True}),
        lstm(m, dtype, (2, 5), norm=True, coupled=True, fields=fields | {"fusedActivationFunction": Activation.RELU6}),
    )


@pytest.mark.parametrize("seed", range(8 if FULL else 1))
def test_integer_lstm(seed):
    m = ModelBuilder(seed)
    assert_calls_match_litert(
        m,
        integer_lstm(m),
        integer_lstm(m, (3, 2, 5), 19, time_major=True, coupled=True, peepholes=True, fields=CLIPS),
        integer_lstm(m, projection=5, cell_bits=4, fields=CLIPS),
        integer_lstm(m, (2, 5), peepholes=True, projection=8),
    )


@pytest.mark.parametrize("seed", range(8 if FULL else 1))
def test_integer_lstm_with_layer_normalisation(seed):
    """The rows' variances run from nothing to nearly the most that 16 bits allow."""
    m = ModelBuilder(seed)
    outputs = [integer_lstm(m, (40, 5), 6, norm=scale) for scale in (1e-6, 1e-4, 0.01, 0.5, 2)]
    assert_calls_match_litert(m, *outputs, integer_lstm(m, (40, 5), 6, norm=1e-3, coupled=True, peepholes=True))


@pytest.mark.parametrize("cell_bits", range(7) if FULL else [0, 6])
def test_integer_lstm_over_the_range_of_its_activations(m, cell_bits):
    """The cell is an output too: its 16 bits show an error of one step in a gate."""
    output = integer_lstm(m, (2000 if FULL else 50, 6), 32, cell_bits=cell_bits)
    cell = m.graph.operators[-1].inputs[19]
    forget_bias = m.graph.tensors[m.graph.operators[-1].inputs[13]]
    m.model.buffers[forget_bias.buffer].data = np.arange(0, 320000, 10000, np.int32).view(np.uint8)
    assert_calls_match_litert(m, output, cell, calls=70)


def rnn_weights(m, dtype, features, units, batch):
    return [
        weights(m, dtype, units, features),
        weights(m, dtype, units, units),
        bias(m, units),
        variable(m, (batch, units)),
    ]


def rnn(m, dtype, shape, activation, time_major=None, asymmetric=False):
    inputs = [m.input(m.floats(*shape)), *rnn_weights(m, dtype, shape[-1], 6, shape[1] if time_major else shape[0])]
    fields = {"fusedActivationFunction": activation, "asymmetricQuantizeInputs": asymmetric}
    if len(shape) == 2:
        return m.op("RNN", inputs, options("RNN", **fields))
    return m.op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, options("SequenceRNN", timeMajor=time_major, **fields))


@pytest.mark.parametrize(("dtype", "asymmetric"), [*SCHEMES, ("uint8", False)])
def test_rnn(m, dtype, asymmetric):
    assert_calls_match_litert(
        m,
        rnn(m, dtype, (2, 5), Activation.RELU, asymmetric=asymmetric),
        rnn(m, dtype, (2, 3, 5), Activation.TANH, False, asymmetric),
        rnn(m, dtype, (3, 2, 5), Activation.NONE, True, asymmetric),
    )


def two_way(m, kind, dtype, *, time_major, merged, second=None, asymmetric=False):
    """`second` is how a second sequence is read: "beside" the first, or by the backward direction "instead" of it."""
    shape = (3, 2) if time_major else (2, 3)
    x = m.input(m.floats(*shape, 5))
    second_width = 4 if second == "beside" else 5
    other = m.input(m.floats(*shape, second_width)) if second else ABSENT

    def second_weights():
        return weights(m, dtype, 6, second_width) if second == "beside" else ABSENT

    if kind == "LSTM":
        inputs = [x, *lstm_weights(m, dtype, 5, 6, peepholes=True), *lstm_weights(m, dtype, 5, 6, projection=6)]
        inputs += [*(variable(m, (2, 6)) for _ in range(4)), other, *(second_weights() for _ in range(8))]
    else:
        inputs = [x, *rnn_weights(m, dtype, 5, 6, 2), *rnn_weights(m, dtype, 5, 6, 2)]
        inputs += [other, second_weights(), second_weights()]
    table = options(
        f"BidirectionalSequence{kind}",
        fusedActivationFunction=Activation.TANH,
        timeMajor=time_major,
        mergeOutputs=merged,
        asymmetricQuantizeInputs=asymmetric,
    )
    outputs = [m.tensor() for _ in range(1 if merged else 2)]
    m.operator(
        {"LSTM": "BIDIRECTIONAL_SEQUENCE_LSTM", "RNN": "BIDIRECTIONAL_SEQUENCE_RNN"}[kind], inputs, outputs, table
    )
    return outputs


@pytest.mark.parametrize(
    ("kind", "dtype", "asymmetric"), [("RNN", *SCHEMES[0]), *(("LSTM", *scheme) for scheme in SCHEMES)]
)
def test_bidirectional(m, kind, dtype, asymmetric):
    assert_calls_match_litert(
        m,
        *two_way(m, kind, dtype, time_major=True, merged=True, asymmetric=asymmetric),
        *two_way(m, kind, dtype, time_major=False, merged=False, second="beside", asymmetric=asymmetric),
        *two_way(m, kind, dtype, time_major=True, merged=False, second="instead", asymmetric=asymmetric),
    )


def test_hybrid_bidirectional_rnn(m):
    assert_calls_match_litert(
        m,
        *two_way(m, "RNN", "int8", time_major=False, merged=True),
        *two_way(m, "RNN", "int8", time_major=False, merged=False, asymmetric=True),
    )


def svdf(m, dtype, rank, depth, *, biased=True, asymmetric=False, integer=False):
    x = m.quantize(m.input(m.integers("int8", 2, 5)), 0.01, -7) if integer else m.input(m.floats(2, 5))
    memory = m.quantize(variable(m, (2, 12 * depth), "int16"), 4e-5) if integer else variable(m, (2, 12 * depth))
    if integer:
        time_weights = m.quantize(m.constant(m.integers("int16", 12, depth) // 8), 2e-4)
    else:
        time_weights = weights(m, dtype, 12, depth)
    inputs = [x, weights(m, dtype, 12, 5), time_weights, bias(m, 12 // rank, integer) if biased else ABSENT, memory]
    table = options("SVDF", rank=rank, fusedActivationFunction=Activation.RELU, asymmetricQuantizeInputs=asymmetric)
    return m.quantize(m.op("SVDF", inputs, table, dtype="int8"), 0.017, 9) if integer else m.op("SVDF", inputs, table)


@pytest.mark.parametrize(
    ("dtype", "keywords"), [("float32", {}), ("int8", {}), ("int8", {"asymmetric": True}), ("int8", {"integer": True})]
)
def test_svdf(m, dtype, keywords):
    outputs = [svdf(m, dtype, 2, 3, **keywords), svdf(m, dtype, 1, 1, biased=False, **keywords)]
    assert_calls_match_litert(m, *outputs, calls=5)


def test_the_interpreter_and_the_plainest_code_agree_too(m):
    assert_matches_litert(m, lstm(m, norm=True), integer_lstm(m), svdf(m, "int8", 2, 3, integer=True))


@pytest.mark.parametrize("layer", [lstm, integer_lstm])
def test_state_belongs_to_the_session_and_can_be_reset(m, layer):
    library = tk.compile(m.build(layer(m)))
    one, other = tk.Session(library), tk.Session(library)

    def call(session):
        return next(iter(session.run(m.feeds).values())).tolist()

    first, second = call(one), call(one)
    assert first != second
    assert call(other) == first
    one.reset()
    assert (call(one), call(other)) == (first, second)


def test_operators_that_share_a_variable_keep_their_order(m):
    """The last one is needed for its effect alone."""
    rnn(m, "float32", (2, 5), Activation.TANH)
    writer = m.graph.operators[0]
    between = m.op("NEG", [writer.inputs[4]])
    m.op("RNN", [m.input(m.floats(2, 5)), *writer.inputs[1:]], writer.builtinOptions)
    assert_calls_match_litert(m, between)


def test_a_variable_named_as_an_input_is_the_caller_s_to_keep(m):
    output = rnn(m, "float32", (2, 5), Activation.TANH)
    m.graph.tensors[m.graph.operators[0].inputs[4]].name = "state"
    stateful = tk.Session(tk.compile(m.build(output)))
    stateless = tk.Session(tk.compile(m.build(output), inputs=["t0", "state"], outputs=["state"]))
    state = np.zeros((2, 6), np.float32)
    for _ in range(3):
        state = stateless.run([m.feeds[0], state])["state"]
        assert_close([state], stateful.run(m.feeds).values())


def test_the_length_of_the_sequence_can_be_chosen(m):
    content = m.build(lstm(m))
    assert_close(run(content, [m.feeds[0][:, :2]], shapes={"t0": [2, 2, 5]}), [litert(content, m.feeds)[0][:, :2]])
    with pytest.raises(tk.Error, match="its sequence has 100000 steps, but from 1 to 2048 can be unrolled; give a"):
        tk.compile(content, shapes={"t0": [2, 100000, 5]}, executor="static")
    with pytest.raises(tk.Error, match=r"state \(tensor 'hidden'\) must be float32\[1, 7\], but is float32\[2, 7\]"):
        tk.compile(content, shapes={"t0": [1, 3, 5]})


def test_more_steps_need_no_more_kernels(m):
    content = m.build(lstm(m))
    few, many = (tk.compile(content, shapes={"t0": [2, steps, 5]}).summary for steps in (4, 40))
    assert few["kernels"] == many["kernels"]


@pytest.mark.parametrize("layer", [lstm, partial(lstm, dtype="int8"), integer_lstm])
def test_more_steps_need_no_more_weights(m, layer):
    content = m.build(layer(m, cells=32))
    few, many = (tk.compile(content, shapes={"t0": [2, steps, 5]}).summary for steps in (20, 40))
    assert few["weight_bytes"] == many["weight_bytes"]


def test_integer_layers_share_their_tables(m):
    layers = [integer_lstm(m, (1, 5)) for _ in range(2)]
    one, two = (tk.compile(m.build(*layers[:count])).summary["weight_bytes"] for count in (1, 2))
    assert two - one < 4096


def last_input(m, index):
    return m.graph.tensors[m.graph.operators[-1].inputs[index]]


def without_input(m, index):
    m.graph.operators[-1].inputs[index] = ABSENT


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: (lstm(m), without_input(m, 5)), "its input gate has only one of its two matrices"),
        (lambda m: (lstm(m), without_input(m, 13)), "input 13 is missing"),
        (lambda m: (lstm(m, projection=4), without_input(m, 16)), "with a projection, but it has no matrix for one"),
        (
            lambda m: (lstm(m), setattr(last_input(m, 2), "shape", [5, 7])),
            r"input 2 \(tensor 't2'\) must be float32\[7, 5\], but is float32\[5, 7\]",
        ),
        (lambda m: lstm(m, fields={"cellClip": -1.0}), "it clips at -1, which must be positive"),
        (lambda m: lstm(m, fields={"fusedActivationFunction": Activation.NONE}), "it has no activation.*; export it"),
        (lambda m: lstm(m, shape=(2, 5), fields={"kernelType": 1}), "its basic kernel is not supported; export"),
        (
            lambda m: (lstm(m), m.graph.operators[-1].inputs.__setitem__(18, m.constant(m.floats(2, 7)))),
            r"it keeps its state in tensor 't\d+', which is not a variable",
        ),
        (lambda m: (lstm(m), setattr(last_input(m, 18), "buffer", 1)), "'hidden' is both a variable and a constant"),
        (
            lambda m: (lstm(m), setattr(last_input(m, 18), "shape", [2**15, 2**15])),
            "tensor 'hidden' takes the variables over the limit of 256 MiB",
        ),
        (lambda m: integer_lstm(m, cell_bits=3.5), r"its cell \(tensor 'cell'\) has the scale .*, not a power of two"),
        (lambda m: integer_lstm(m, cell_bits=7), r"not a power of two from 2\^-15 to 2\^-9; quantise the model again"),
        (
            lambda m: integer_lstm(m, peepholes=True, projection=5),
            "misplaces the peepholes .*; keep this layer in float32",
        ),
        (lambda m: (integer_lstm(m), m.graph.operators[-1].intermediates.pop()), "with 5 intermediate tensors"),
        (lambda m: (integer_lstm(m), m.quantize(1, 0.1, 3)), "tensor 't1' must have the zero point 0 here, but has 3"),
        (
            lambda m: two_way(m, "RNN", "int8", time_major=True, merged=True),
            "only for one sequence with the batch first",
        ),
        (lambda m: two_way(m, "RNN", "int8", time_major=False, merged=True, second="instead"), "only for one sequence"),
        (
            lambda m: two_way(m, "RNN", "float32", time_major=True, merged=True, second="beside"),
            "misreads a second sequence of another width; export the layer with the batch first",
        ),
        (lambda m: svdf(m, "float32", 5, 3), "its rank 5 does not divide its 12 filters"),
    ],
)
def test_bad_layers_are_refused(m, spoil, message):
    spoil(m)
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build())
