"""Each script runs twice: with LiteRT's module, and with the adapter in its place."""

import inspect

import numpy as np
import pytest
from ai_edge_litert import interpreter as real
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from adapter_scripts import Raised, assert_same, assert_second_start_compiles_nothing
from tensorkiln.compat import litert as adapter
from tflite_builder import ModelBuilder, add_subgraph, options, small_network

pytestmark = pytest.mark.filterwarnings("ignore:.*experimental_preserve_all_tensors")


def assert_script_agrees(script):
    assert_same(list(script(adapter)), list(script(real)))


def ramp(*shape):
    return np.linspace(-1, 1, np.prod(shape), dtype=np.float32).reshape(shape)


def sign(m, key, number, inputs, outputs):
    keyed = [[schema.TensorMapT(*item) for item in side.items()] for side in (inputs, outputs)]
    m.model.signatureDefs = [*(m.model.signatureDefs or []), schema.SignatureDefT(*keyed, key, number)]


def open_input(m, name, *shape):
    index = m.input(ramp(*(max(extent, 1) for extent in shape)), name)
    m.graph.tensors[index].shapeSignature = list(shape)
    return index


def dense_network():
    """From [-1, 3] to [-1, 2], with a signature."""
    m = ModelBuilder()
    x = open_input(m, "serving_default_x:0", -1, 3)
    y = m.op("FULLY_CONNECTED", [x, m.floats(2, 3), m.floats(2)], options("FullyConnected"), shape=(1, 2), result="y:0")
    m.graph.tensors[y].shapeSignature = [-1, 2]
    sign(m, "serving_default", 0, {"x": x}, {"y": y})
    return m.build()


def account(with_unknown_operator=False):
    """Two signatures around one resource variable: 'add' sums rows into it, and 'scale' multiplies by it."""

    def total(graph):
        handle = graph.op("VAR_HANDLE", [], options("VarHandle", container="", sharedName="total"), dtype="resource")
        return handle, graph.op("READ_VARIABLE", [handle], shape=(3,))

    m = ModelBuilder()
    (scale, scale_number), (start, start_number) = add_subgraph(m), add_subgraph(m)
    handle = start.op("VAR_HANDLE", [], options("VarHandle", container="", sharedName="total"), dtype="resource")
    start.operator("ASSIGN_VARIABLE", [handle, np.float32([1, 2, 3])], [])
    for graph in (m, scale):
        graph.operator("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=start_number))

    rows = open_input(m, "add_rows:0", -1, 3)
    handle, before = total(m)
    after = m.op("ADD", [before, m.op("SUM", [rows, [0]], options("Reducer"), shape=(3,))], options("Add"), shape=(3,))
    m.operator("ASSIGN_VARIABLE", [handle, after], [])
    sign(m, "add", 0, {"rows": rows}, {"total": after})

    x = scale.input(ramp(1, 3), "scale_x:0")
    scale.graph.outputs = [scale.op("MUL", [x, total(scale)[1]], options("Mul"), shape=(1, 3))]
    sign(m, "scale", scale_number, {"x": x}, {"y": scale.graph.outputs[0]})

    if with_unknown_operator:
        train, number = add_subgraph(m)
        train.graph.outputs = [train.op("Unknown", [train.input(ramp(3), "train_x:0")], shape=(3,))]
        sign(m, "train", number, {"x": 0}, {"loss": 1})
    return m.build(after)


def infer(interpreter, *arrays):
    for detail, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def allocated(tflite, content, **keywords):
    interpreter = tflite.Interpreter(model_content=content, **keywords)
    interpreter.allocate_tensors()
    return interpreter


def test_the_interface_has_litert_s_names_and_parameters():
    assert {kind.name: kind.value for kind in adapter.OpResolverType} == {k.name: k.value for k in real.OpResolverType}
    for name in ("Interpreter", "SignatureRunner"):
        for key, method in inspect.getmembers(getattr(real, name), inspect.isfunction):
            if not key.startswith("_") or key == "__init__":
                theirs = list(inspect.signature(method).parameters)
                assert list(inspect.signature(getattr(getattr(adapter, name), key)).parameters)[: len(theirs)] == theirs


def test_classifying_an_image(network, tmp_path):
    def script(tflite):
        for path in ("model.tflite", tmp_path / "model.tflite"):
            interpreter = tflite.Interpreter(model_path=path, num_threads=2)
            yield interpreter.get_tensor_details(), interpreter._get_ops_details(), interpreter.num_subgraphs()
            interpreter.allocate_tensors()
            yield interpreter.get_input_details(), interpreter.get_output_details(), interpreter.get_signature_list()
            first = infer(interpreter, network.feeds[0])
            yield first, infer(interpreter, np.asfortranarray(-network.feeds[0]))
            yield interpreter.get_tensor(0), interpreter.get_tensor(np.int32(2))

    assert_script_agrees(script)


def test_a_quantised_model(m):
    x = m.quantize(m.input(m.integers(np.int8, 2, 5), "x"), 0.05, -3)
    weights = m.quantize(m.constant(m.integers(np.int8, 3, 5) // 2), [0.01, 0.02, 0.03])
    m.quantize(m.op("FULLY_CONNECTED", [x, weights, -1], options("FullyConnected"), dtype="int8", shape=(2, 3)), 0.2, 4)

    def script(tflite):
        kernels = tflite.OpResolverType.BUILTIN_REF
        interpreter = allocated(tflite, m.build(), experimental_op_resolver_type=kernels)
        yield interpreter.get_tensor_details()[:3], infer(interpreter, *m.feeds)

    assert_script_agrees(script)


def test_views_of_tensors(network):
    def script(tflite):
        interpreter = allocated(tflite, network.build())
        image = interpreter.tensor(interpreter.get_input_details()[0]["index"])
        scores = interpreter.tensor(interpreter.get_output_details()[0]["index"])
        for brightness in (1, 3):
            image()[0] = network.feeds[0][0] * brightness
            interpreter.invoke()
            yield scores().copy(), np.shares_memory(scores(), scores())

    assert_script_agrees(script)


def test_resizing():
    def script(tflite):
        interpreter = allocated(tflite, dense_network())
        x, y = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
        for rows in (4, 1, 2, 7, 9, 4):
            interpreter.resize_tensor_input(x, [rows, 3], strict=True)
            yield interpreter.get_input_details(), Raised(interpreter.invoke)
            interpreter.allocate_tensors()
            yield interpreter.get_output_details(), infer(interpreter, ramp(rows, 3))
        yield Raised(interpreter.resize_tensor_input, x, [4, 6], strict=True)
        yield Raised(interpreter.resize_tensor_input, x, [12], strict=True)
        yield Raised(interpreter.resize_tensor_input, x, [[4, 3]])
        yield Raised(interpreter.resize_tensor_input, 99, [4, 3])
        # Scripts often resize the output too, and axes that the file calls fixed.
        interpreter.resize_tensor_input(x, (5, 6))
        interpreter.resize_tensor_input(y, (5, 2))
        interpreter.allocate_tensors()
        yield infer(interpreter, ramp(5, 6))

    assert_script_agrees(script)


def test_shapes_that_keep_changing_stop_compiling():
    interpreter = adapter.Interpreter(model_content=dense_network())
    for rows in range(1, 30):
        assert interpreter.get_signature_runner()(x=ramp(rows, 3))["y"].shape == (rows, 2)
    assert [library.inputs[0].shape[0] for library in interpreter.libraries] == [1, 2, 3, "serving_default_x_0"]


def test_signature_runners():
    def script(tflite):
        interpreter = tflite.Interpreter(model_content=dense_network())
        yield interpreter.get_signature_list(), interpreter._get_full_signature_list()
        runner = interpreter.get_signature_runner()
        for rows in (1, 4, 4):
            yield runner(x=ramp(rows, 3)), runner.get_input_details(), runner.get_output_details()
        yield interpreter.get_input_details(), interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        yield Raised(runner), Raised(runner, z=ramp(1, 3)), Raised(runner, x=np.zeros((1, 3)))
        yield Raised(interpreter.get_signature_runner, "absent")

    assert_script_agrees(script)


@pytest.mark.parametrize("with_unknown_operator", [False, True])
def test_signatures_share_variables_across_resizing(with_unknown_operator):
    def script(tflite):
        kernels = tflite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        content = account(with_unknown_operator)
        interpreter = tflite.Interpreter(model_content=content, experimental_op_resolver_type=kernels)
        yield interpreter.get_signature_list(), Raised(interpreter.get_signature_runner)
        add, scale = map(interpreter.get_signature_runner, ("add", "scale"))
        for rows in (2, 5, 1):
            yield add(rows=ramp(rows, 3) + 1), scale(x=ramp(1, 3))
        interpreter.reset_all_variables()
        yield add(rows=ramp(1, 3)), scale(x=ramp(1, 3)), scale.get_output_details()
        if with_unknown_operator:
            yield Raised(interpreter.get_signature_runner("train"), x=ramp(3)), scale(x=ramp(1, 3))

    assert_script_agrees(script)


def test_signatures_still_share_variables_after_one_is_compiled_anew():
    def script(tflite):
        interpreter = allocated(tflite, account())
        add, scale = map(interpreter.get_signature_runner, ("add", "scale"))
        for _ in range(2):
            yield scale(x=ramp(2, 3)), add(rows=ramp(1, 3))

    assert_script_agrees(script)


def test_a_resize_that_would_lose_variables_is_refused():
    scale = adapter.Interpreter(model_content=account()).get_signature_runner("scale")
    assert scale(x=np.ones((2, 3), np.float32))["y"].tolist() == [[1, 2, 3]] * 2
    with pytest.raises(RuntimeError, match="would lose the model's variables; resize before the first run"):
        scale(x=ramp(4, 3))
    assert scale(x=np.ones((2, 3), np.float32))["y"].tolist() == [[1, 2, 3]] * 2


def test_the_state_of_a_recurrent_layer(m):
    state = m.tensor((1, 4))
    m.graph.tensors[state].isVariable = True
    x = open_input(m, "x", 1, -1, 3)
    operands = [x, m.floats(4, 3), m.floats(4, 4), m.floats(4), state]
    m.op("UNIDIRECTIONAL_SEQUENCE_RNN", operands, options("SequenceRNN", timeMajor=False), shape=(1, 1, 4))

    def script(tflite):
        interpreter = allocated(tflite, m.build())
        for steps in (1, 2, 1):
            interpreter.resize_tensor_input(x, [1, steps, 3])
            for _ in range(2):
                interpreter.allocate_tensors()
                yield infer(interpreter, ramp(1, steps, 3))
            interpreter.reset_all_variables()
            yield infer(interpreter, ramp(1, steps, 3))

    assert_script_agrees(script)


def test_outputs_that_depend_on_data_or_repeat(m):
    mask = m.input(np.array([True, False, True]), "")
    places = m.op("WHERE", [mask], dtype="int64", shape=(1, 1))
    spectrum = m.op("RFFT2D", [m.input(ramp(2, 4), ""), [2, 4]], dtype="complex64", shape=(2, 3))
    content = m.build(places, spectrum, places, mask)

    def script(tflite):
        interpreter = allocated(tflite, content)
        for values in ([True, False, True], [True] * 3, [True] * 5):
            for detail, shape in zip(interpreter.get_input_details(), [[len(values)], [2, 4]], strict=True):
                interpreter.resize_tensor_input(detail["index"], shape)
            interpreter.allocate_tensors()
            yield infer(interpreter, np.array(values), ramp(2, 4)), interpreter.get_output_details()

    assert_script_agrees(script)


def test_intermediate_tensors(network):
    def script(tflite):
        interpreter = allocated(tflite, network.build(), experimental_preserve_all_tensors=True)
        infer(interpreter, *network.feeds)
        for index in range(len(network.graph.tensors)):
            yield interpreter.get_tensor(index)

    assert_script_agrees(script)
    with pytest.raises(ValueError, match=r"'conv'\) is an intermediate result.*experimental_preserve_all_tensors"):
        allocated(adapter, network.build()).get_tensor(1)


def test_mistakes_raise_litert_s_exceptions(network, m):
    m.op("Unknown", [m.input(ramp(3))])
    image = network.feeds[0]

    def script(tflite):
        make = tflite.Interpreter
        yield Raised(make), Raised(make, "model.tflite", network.build()), Raised(make, "absent.tflite")
        yield Raised(make, model_content=b"not a model"), Raised(make, model_content=network.build()[:200])
        yield Raised(make, "model.tflite", num_threads=0), Raised(make, "model.tflite", num_threads=1.5)
        yield Raised(make, "model.tflite", experimental_op_resolver_type="fast")
        yield Raised(make(model_content=m.build()).allocate_tensors)
        interpreter = make("model.tflite")
        yield Raised(interpreter.invoke), Raised(interpreter.set_tensor, 0, image), Raised(interpreter.get_tensor, 0)
        interpreter.allocate_tensors()
        for value in (image[0], image[:, :4], image.astype(float), image.tolist()):
            yield Raised(interpreter.set_tensor, 0, value)
        yield Raised(interpreter.get_tensor, 99), Raised(interpreter.get_tensor, -1)
        yield Raised(interpreter.get_tensor, 0, 5), Raised(interpreter.get_signature_runner)
        yield infer(interpreter, image)

    assert_script_agrees(script)


def test_what_a_compiled_model_cannot_do(network):
    with pytest.raises(ValueError, match="run without delegates"):
        adapter.load_delegate("libedgetpu.so.1")
    with pytest.raises(tk.Error, match="run without delegates"):
        adapter.Interpreter("model.tflite", experimental_delegates=[object()])
    interpreter = allocated(adapter, network.build())
    with pytest.raises(ValueError, match="is compiled in"):
        interpreter.set_tensor(2, interpreter.get_tensor(2))


def test_options_reach_the_compiler():
    interpreter = allocated(adapter, small_network().build(), compile_options={"executor": "dynamic"})
    assert interpreter.libraries[0].summary["executor"] == "dynamic"


def test_a_second_start_compiles_nothing(cache, network, tmp_path):
    script = """
from tensorkiln.compat.litert import Interpreter
model = Interpreter("model.tflite")
model.allocate_tensors()
model.resize_tensor_input(0, [2, 8, 8, 3])
model.allocate_tensors()
model.invoke()
"""
    assert_second_start_compiles_nothing(script, tmp_path)
