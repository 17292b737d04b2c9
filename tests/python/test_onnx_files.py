"""Files as exporters write them, damaged ones, and the choice of what to compile."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tensorkiln as tk
from harness import FULL, assert_close, kiln
from onnx_builder import GraphBuilder, assert_gives, declare, run, run_onnxruntime

RANDOM = np.random.default_rng(0)
X, W = (RANDOM.standard_normal(shape).astype(np.float32) for shape in ((2, 4), (4, 300)))
Y = np.maximum(X @ W, 0)


def layer(shape=None):
    g = GraphBuilder()
    product = g.node("MatMul", g.input(X, "x", shape), g.constant(W, "w"), outputs=["product"])
    return g.model(g.node("Relu", product, outputs=["y"]))


def input_shapes(model, **options):
    return {port.name: list(port.shape) for port in tk.Session(tk.compile(model, **options)).inputs}


def test_unsorted_and_dead_nodes_and_a_future_ir_version():
    model = layer()
    model.graph.node.reverse()
    model.graph.node.append(helper.make_node("Unheard", ["y"], ["unused"], domain="elsewhere"))
    model.ir_version = 99
    assert_gives(model, {"x": X}, [Y])


def test_an_initialiser_that_is_listed_as_an_input():
    model = layer()
    model.graph.input.append(declare("w", np.float32, W.shape))
    assert_gives(model, {"x": X}, [Y])
    assert_gives(model, {"x": X, "w": 2 * W}, [2 * Y], inputs=["x", "w"])
    assert_gives(model, {"x": X}, [3 * Y], constants={"w": 3 * W})


@pytest.mark.parametrize("axis", [-1, None, "?", "batch", "2*batch + 1"])
def test_open_axes(axis):
    session = tk.Session(tk.compile(layer([axis, 4])))
    for rows in (1, 2):
        assert_close([session.run([X[:rows]])["y"]], [Y[:rows]])


def test_a_shape_for_one_input_fixes_the_axes_that_others_share():
    g = GraphBuilder()
    model = g.model(g.node("Add", g.input(X, "a", ["p2o.N", "?"]), g.input(X, "b", ["p2o.N", "?"])))
    assert input_shapes(model, shapes={"a": (2, 4)}) == {"a": [2, 4], "b": [2, "b_1"]}
    assert input_shapes(model, dims={"p2o.N": 3}) == {"a": [3, "a_1"], "b": [3, "b_1"]}


def test_cuts_take_their_types_from_the_nodes_before():
    model = layer(["batch", 4])
    assert input_shapes(model, inputs=["product"]) == {"product": ["batch", 300]}
    assert_gives(model, {"product": X @ W}, [Y], inputs=["product"])
    assert_gives(model, {"x": X}, [X @ W], outputs=["product"])


def test_outputs_that_are_inputs_or_constants():
    model = layer()
    model.graph.output.extend([declare("x", np.float32), declare("w", np.float32)])
    assert_gives(model, {"x": X}, [Y, X, W])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["prodcut"]}, "no tensor named 'prodcut'.*'product'"),
        ({"shapes": {"z": (1,)}}, "no input named 'z'"),
        ({"shapes": {"x": (1,)}}, "input 'x': it has 2 axes"),
        ({"shapes": {"x": (1, 5)}}, r"node 0 \(MatMul"),
        ({"constants": {"z": 1}}, "no input 'z'"),
        ({"dims": {"n": 1}}, "no input has a dimension named 'n'"),
        ({"signature": "main"}, "no signatures"),
    ],
)
def test_bad_choices(options, message):
    with pytest.raises(tk.Error, match=message):
        tk.compile(layer(), **options)


def save_with_external_data(folder, location=None):
    folder.mkdir()
    onnx.save(layer(), folder / "m.onnx", save_as_external_data=True, location="weights.bin")
    if location:
        model = onnx.load(folder / "m.onnx", load_external_data=False)
        model.graph.initializer[0].external_data[0].value = location
        (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_external_data_is_found_beside_the_model(tmp_path):
    assert_close([tk.Session(tk.compile(save_with_external_data(tmp_path / "a"))).run([X])["y"]], [Y])


@pytest.mark.parametrize("location", ["absent.bin", "../outside.bin", "{}/outside.bin", "link.bin", "short.bin"])
def test_bad_external_data(tmp_path, location):
    location = location.format(tmp_path)
    path = save_with_external_data(tmp_path / "a", location)
    (tmp_path / "outside.bin").write_bytes(W.tobytes())
    (tmp_path / "a" / "short.bin").write_bytes(W.tobytes()[:-1])
    (tmp_path / "a" / "link.bin").symlink_to(tmp_path / "outside.bin")
    message = kiln("compile", path, "-o", tmp_path / "m.so", status=2)
    assert all(word in message for word in ("m.onnx", "'w'", location))
    assert not (tmp_path / "m.so").exists()


def shorten_data(model):
    model.graph.initializer[0].raw_data = W.tobytes()[:-4]


def add_attribute(model):
    model.graph.node[1].attribute.append(helper.make_attribute("leak", 0.1))


def change_domain(model):
    model.graph.node[1].domain = "com.example"


def read_nothing(model):
    model.graph.node[1].input[0] = "ghost"


def close_cycle(model):
    model.graph.node[0].input[0] = "y"


def define_twice(model):
    model.graph.node[1].output[0] = "product"


def take_strings(model):
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.STRING


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shorten_data, "'w'"),
        (add_attribute, r"node 1 \(Relu.*'leak'"),
        (change_domain, r"node 1 \(Relu.*'com.example' is not known"),
        (read_nothing, "nothing defines 'ghost'"),
        (close_cycle, "cycle"),
        (define_twice, "defined twice"),
        (take_strings, "input 'x'.*string"),
    ],
)
def test_damage(damage, message):
    model = layer()
    damage(model)
    with pytest.raises(tk.Error, match=f"(?s){message}"):
        tk.compile(model)


def test_check_goes_on_past_a_blocker():
    g = GraphBuilder()
    noise = g.node("RandomNormalLike", g.input(X, "x"), outputs=["noise"])
    model = g.model(g.node("Mystery", g.node("Abs", noise, outputs=["size"]), domain="com.example"))
    verdicts = {op["op"]: op["compiles"] for op in tk.check(model)["operators"]}
    assert verdicts == {"RandomNormalLike": False, "Abs": True, "Mystery": False}
    assert_gives(model, {"noise": X}, [abs(X)], inputs=["noise"], outputs=["size"], shapes={"noise": X.shape})


def test_changed_bytes_never_crash():
    g = GraphBuilder()
    x = g.input(np.ones((1, 2, 4, 4), np.float32))
    pooled = g.node("MaxPool", g.node("Conv", x, np.ones((2, 2, 1, 1), np.float32), pads=[1] * 4), kernel_shape=[2, 2])
    model = g.model(g.node("Softmax", g.node("Reshape", pooled, np.array([2, -1]))))
    assert_close(run(model, g.feeds), run_onnxruntime(model, g.feeds))
    content, messages = model.SerializeToString(), []
    for place in range(0, len(content), 1 if FULL else 3):
        for changed in (content[:place], content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]):
            try:
                tk.check(changed)
            except tk.Error as error:
                messages.append(str(error))
    assert messages
    assert [message for message in messages if "internal error" in message] == []
