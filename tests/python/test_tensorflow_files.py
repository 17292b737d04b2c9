"""TensorFlow's files in each of their forms, sound and damaged."""

import json
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tensorkiln as tk
from harness import FULL, assert_close, kiln, run

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 6)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(6, 200)).astype(np.float32)
INDEX, DATA = "variables/variables.index", "variables/variables.data-00000-of-00001"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


class Affine(tf.Module):
    def __init__(self):
        # Variables may share a name; only their place among the objects tells them apart.
        self.weights = tf.Variable(WEIGHTS, name="same")
        self.parts = {"bias": tf.Variable(WEIGHTS[0], name="same"), "note": tf.Variable("unused")}

    @tf.function(input_signature=[tf.TensorSpec([2, 6], name="x")])
    def __call__(self, x):
        return {"y": x @ self.weights + self.parts["bias"], "doubled": 2 * x}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(Affine(), folder)
    return folder


@pytest.fixture
def saved(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, Path("affine"))


def assert_is_affine(model):
    assert_close(run(model, [X]), [2 * X, X @ WEIGHTS + WEIGHTS[0]])


def test_a_saved_model_by_its_folder_its_file_and_as_text(saved):
    assert_is_affine(saved)
    assert_is_affine(saved / "saved_model.pb")
    message = SavedModel.FromString((saved / "saved_model.pb").read_bytes())
    (saved / "saved_model.pb").unlink()
    (saved / "saved_model.pbtxt").write_text(text_format.MessageToString(message))
    assert_is_affine(saved)


def test_every_verb_takes_a_folder(saved):
    np.save("x.npy", X)
    summary = json.loads(kiln("inspect", saved, "--json"))
    assert (summary["format"], [port["name"] for port in summary["outputs"]]) == ("saved_model", ["doubled", "y"])
    assert "affine compiles" in kiln("check", saved)
    assert "matches" in kiln("verify", saved)
    assert "p50" in kiln("bench", saved, "--runs", 1)
    kiln("compile", "affine/")
    for model in (saved, "affine.so"):
        kiln("run", model, "--input", "x=x.npy", "-o", "out.npz")
        assert_close([np.load("out.npz")["y"]], [X @ WEIGHTS + WEIGHTS[0]])


def session_with(partitioner=None, **keywords):
    x = v1.placeholder(tf.float32, X.shape, "x")
    weights = v1.get_variable("w", WEIGHTS.shape, partitioner=partitioner, **keywords)
    y = tf.matmul(x, weights, name="y")
    session = v1.Session()
    session.run(v1.global_variables_initializer())
    return session, x, y


@pytest.mark.parametrize("axis", [0, 1])
def test_a_partitioned_variable_of_tensorflow_1(tmp_path, axis):
    with tf.Graph().as_default():
        session, x, y = session_with(v1.fixed_size_partitioner(3, axis), use_resource=axis == 0)
        v1.saved_model.simple_save(session, str(tmp_path / "split"), {"x": x}, {"y": y})
        expected = [session.run(y, {x: X})]
    assert_close(run(tmp_path / "split", [X]), expected)

    # A graph that cuts the variable in other places reads the same checkpoint.
    with tf.Graph().as_default():
        session, x, y = session_with(v1.fixed_size_partitioner(2, 1 - axis))
        v1.saved_model.simple_save(session, str(tmp_path / "other"), {"x": x}, {"y": y})
    shutil.copytree(tmp_path / "split/variables", tmp_path / "other/variables", dirs_exist_ok=True)
    assert_close(run(tmp_path / "other", [X]), expected)


def test_a_checkpoint_in_several_shards(tmp_path):
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=2000)
    tf.saved_model.save(Affine(), tmp_path, options=tf.saved_model.SaveOptions(experimental_sharding_callback=policy))
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 2
    assert_is_affine(tmp_path)


def test_a_meta_graph_finds_the_checkpoint_beside_it(tmp_path):
    with tf.Graph().as_default():
        session, x, y = session_with()
        v1.train.Saver().save(session, str(tmp_path / "model.ckpt"))
        assert_close(run(tmp_path / "model.ckpt.meta", [X], outputs=["y"]), [session.run(y, {x: X})])


def test_the_graph_tagged_for_serving_is_taken(tmp_path):
    def save(name, *tag_sets):
        builder = v1.saved_model.Builder(str(tmp_path / name))
        for factor, tags in enumerate(tag_sets, 2):
            with tf.Graph().as_default(), v1.Session() as session:
                x = v1.placeholder(tf.float32, X.shape)
                signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": x * factor})}
                if factor == 2:
                    builder.add_meta_graph_and_variables(session, tags, signatures)
                else:
                    builder.add_meta_graph(tags, signatures)
        return Path(builder.save().decode()).parent

    assert_close(run(save("three", ["train"], ["serve", "tpu"], ["serve"]), [X]), [X * 4])
    with pytest.raises(tk.Error, match="tagged 'train' and 'eval'; export one with the tag 'serve'"):
        tk.compile(save("two", ["train"], ["eval"]))


def test_constants_of_each_type_in_each_encoding():
    types = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64".split()
    graph, expected = v1.GraphDef(), []
    for dtype in types:
        values = np.array([0, 7, -3, 100, 100, 100]).astype(dtype)
        raw = tf.make_tensor_proto(values)
        listed = tf.make_tensor_proto(values[:4].tolist(), dtype, values.shape)  # The last value repeats.
        zeros = tf.make_tensor_proto(values[:0], shape=values.shape)
        for tensor in (raw, listed, zeros):
            attributes = {"dtype": v1.AttrValue(type=tensor.dtype), "value": v1.AttrValue(tensor=tensor)}
            graph.node.add(name=f"c{len(expected)}", op="Const", attr=attributes)
            array = tf.make_ndarray(tensor)
            expected.append(np.stack([array.real, array.imag], -1) if dtype == "complex64" else array)
    for content in (graph.SerializeToString(), text_format.MessageToBytes(graph, use_short_repeated_primitives=True)):
        assert_close(run(content, [], outputs=[node.name for node in graph.node]), expected, tolerance=0)


HAND_WRITTEN = r"""
# A comment.
node: < name: 'x', op: "Place" 'holder'; attr [{key: "dtype" value {type: 1}},
        {key: "shape" value {shape {dim [{size: 0x4}]}}}] device: "/cpu:0" experimental_type { args { } } >
node { name: "\x63\157\u006e" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } } attr { key: "value" value {
  tensor { dtype: DT_FLOAT tensor_shape { dim { size: 4 } } float_val: [1.5f, -inf] float_val: 2e-1 } } } }
node { name: "y" op: "AddV2" input: ["x", "con"] attr { key: "T" value { type: DT_FLOAT } } }
"""


def test_the_text_format_s_rarer_spellings():
    constant = tf.make_ndarray(text_format.Parse(HAND_WRITTEN, v1.GraphDef()).node[1].attr["value"].tensor)
    assert_close(run(HAND_WRITTEN.encode(), [X[0, :4]]), [X[0, :4] + constant])


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ('node {\n  inptu: "x" }', "line 2: there is no field 'inptu' here .*'input'"),
        ('node { name: "x', "line 1: a string lacks its closing quote"),
        ('node { name: "\\z" }', "a string holds a malformed escape"),
        ('node { name: "x"', "the text ends too soon"),
        ("node { attr { value { type: DT_FLAOT } } }", "'DT_FLAOT' is no value for type"),
        ("node { experimental_type " + "{ args " * 100_000, "the text ends too soon"),
        (HAND_WRITTEN.replace("size: 4", "size: -1"), r"node 'con': a constant has the unknown shape \[-1\]"),
        (HAND_WRITTEN.replace("float_val: 2e-1", 'tensor_content: "ab"'), "needs 16 bytes of data, but has 2"),
        (HAND_WRITTEN.replace("size: 4", "size: 1000000000000"), "too large"),
    ],
    ids=range(9),
)
def test_bad_text(text, pattern):
    with pytest.raises(tk.Error, match=pattern):
        tk.compile(text.encode())


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (INDEX, None, f"variables are missing: there is no file affine/{INDEX}; copy the whole model"),
        (DATA, None, f"variables are missing: there is no file affine/{DATA}"),
        (DATA, lambda content: flip(content, 900), f"its checksum fails, so affine/{DATA} is damaged"),
        (DATA, lambda content: content[:900], f"affine/{DATA} is cut short"),
        (INDEX, lambda content: flip(content, 20), f"affine/{INDEX}: its checksum fails"),
        (INDEX, lambda content: content[:-1], f"affine/{INDEX}: the file is damaged or cut short"),
        ("saved_model.pb", lambda content: content[:3000], "affine: the file is damaged or cut short"),
        ("saved_model.pb", None, "affine: this is a folder; name a file, or the folder of a SavedModel"),
        *(
            (name, lambda _: LFS_POINTER, "this is a Git LFS pointer; fetch")
            for name in ("saved_model.pb", INDEX, DATA)
        ),
    ],
)
def test_a_damaged_saved_model(saved, name, damage, message):
    path = saved / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert message in kiln("compile", saved, status=2)


def test_a_saved_model_s_bytes_lack_its_variables(saved):
    with pytest.raises(tk.Error, match="variables are missing; give the path of its folder"):
        tk.compile((saved / "saved_model.pb").read_bytes())


def test_another_model_s_variables(saved):
    other = Affine()
    other.weights = tf.Variable(WEIGHTS.T)
    tf.train.Checkpoint(other).write(str(saved / "variables/variables"))
    assert "it is saved as float32[200, 6], which is not what the graph declares" in kiln("check", saved, status=2)
    tf.train.Checkpoint(unrelated=other.weights).write(str(saved / "variables/variables"))
    assert "lacks it, and so belongs to another model" in kiln("check", saved, status=2)


def test_files_of_other_formats(saved):
    with zipfile.ZipFile("model.keras", "w") as archive:
        for name in ("metadata.json", "config.json", "model.weights.h5"):
            archive.writestr(name, "{}")
        archive.extractall("unpacked")
    Path("model.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    for name in ("model.keras", "unpacked", "model.h5"):
        assert "keras.models.load_model(FILE).export(FOLDER)" in kiln("compile", name, status=2)


def varint(value):
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


def take_varint(content, at):
    value, end = take_varint(content, at + 1) if content[at] > 127 else (0, at + 1)
    return value << 7 | content[at] & 127, end


def with_trailer(block, compression):
    crc = 0xFFFFFFFF
    for byte in block + bytes([compression]):
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return block + struct.pack("<BI", compression, ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def snappy(block):
    """Uses each of the three kinds of copy in turn."""
    packed, at, copies = varint(len(block)), 0, 0
    while at < len(block):
        distance = at - block.rfind(block[at : at + 4], 0, at)
        if distance > at or at + 4 > len(block):
            packed, at = packed + bytes([60 << 2, 0, block[at]] if at % 2 else [0, block[at]]), at + 1
            continue
        kinds = [
            bytes([1 | distance >> 8 << 5, distance & 255]),
            struct.pack("<BH", 14, distance),
            struct.pack("<BI", 15, distance),
        ]
        packed, at, copies = packed + kinds[copies % 3], at + 4, copies + 1
    assert copies >= 3
    return packed


def rewrite_index(path, change, compression):
    """Rebuilds a table of one data block around a changed copy of that block."""
    content = path.read_bytes()
    size = take_varint(content, len(content) - 48)[0] - 5
    block = change(content[:size])
    location = varint(0) + varint(len(block))
    index = bytes([0, 1, len(location), 255]) + location + struct.pack("<II", 0, 1)
    handle = varint(len(block) + 5) + varint(len(index))
    path.write_bytes(
        with_trailer(block, compression) + with_trailer(index, 0) + (2 * handle).ljust(40, b"\0") + content[-8:]
    )


def test_a_compressed_index(saved):
    rewrite_index(saved / INDEX, snappy, 1)
    reader = tf.train.load_checkpoint(str(saved / "variables/variables"))
    np.testing.assert_array_equal(reader.get_tensor("weights/.ATTRIBUTES/VARIABLE_VALUE"), WEIGHTS)
    assert_is_affine(saved)


def test_random_damage_is_refused_or_harmless(saved):
    random = np.random.default_rng(1)

    def mutated(content):
        changed = bytearray(content)
        for at in random.integers(len(content), size=2):
            changed[at] = random.choice([0, 1, 127, 128, 255, random.integers(256)])
        return bytes(changed)

    model, index = (saved / "saved_model.pb").read_bytes(), (saved / INDEX).read_bytes()
    refusals = []
    for trial in range(6000 if FULL else 400):
        (saved / "saved_model.pb").write_bytes(mutated(model) if trial % 4 == 0 else model)
        (saved / INDEX).write_bytes(index)
        if trial % 4 == 1:
            rewrite_index(saved / INDEX, mutated, 0)
        if trial % 4 == 2:
            rewrite_index(saved / INDEX, lambda block: mutated(snappy(block)), 1)
        try:
            tk.check(mutated(HAND_WRITTEN.encode()) if trial % 4 == 3 else saved)
        except tk.Error as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert [text for text in refusals if not text.startswith(("affine: ", "<bytes>: ")) or "internal" in text] == []
