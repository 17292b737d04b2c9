"""The other side of tosa_tools.py: answers pickled calls on standard input, in the environment of Arm's tools."""

import json
import os
import pickle
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from flatbuffers.table import Table

TOOLS = Path(sysconfig.get_path("platlib"), "tosa_tools", "bin")
SCHEMA = TOOLS / "tosa.fbs"


def plain(arrays):
    return [(array.dtype.name, array.shape, array.tobytes()) for array in arrays]


def load(path):
    """NumPy's files cannot name bfloat16."""
    array = np.load(path)
    return array.view(ml_dtypes.bfloat16) if array.dtype == "V2" else array


def port_names(content):
    """Those of the first block's inputs and outputs."""

    def entries(table, slot):
        field = table.Offset(4 + 2 * slot)
        return [table.Vector(field) + 4 * i for i in range(table.VectorLen(field))] if field else []

    block = Table(content, int.from_bytes(content[:4], "little"))
    for _ in ("regions", "blocks"):
        block = Table(content, block.Indirect(entries(block, 1)[0]))
    return [[block.String(entry).decode() for entry in entries(block, slot)] for slot in (3, 4)]


def run_reference(content, feeds, level):
    """Through the command, since the Python module cannot pass int4 or int48."""
    inputs, outputs = port_names(content)
    input_files = [f"input{i}.npy" for i in range(len(inputs))]
    output_files = [f"output{i}.npy" for i in range(len(outputs))]
    for file, (dtype, shape, data) in zip(input_files, feeds, strict=True):
        np.save(file, np.frombuffer(data, dtype.removeprefix("u")).reshape(shape))
    Path("model.tosa").write_bytes(content)
    ports = {"ifm_name": inputs, "ifm_file": input_files, "ofm_name": outputs, "ofm_file": output_files}
    Path("desc.json").write_text(json.dumps({"tosa_file": "model.tosa", **ports}))
    subprocess.run([TOOLS / "tosa_reference_model", "--test_desc", "./desc.json", "--tosa_level", level], check=True)
    return plain(map(load, output_files))


def convert_tflite(content):
    import tosa_converter_for_tflite as converter

    Path("model.tflite").write_bytes(content)
    converter.tflite_flatbuffer_to_tosa_mlir("model.tflite", "model.mlir", converter.TosaConverterOutputFormat.Text)
    return Path("model.mlir").read_text()


def serialize_mlir(text):
    # The two tools differ in their operators' own syntax, but share the generic one.
    generic = ["mlir-opt-22", "--allow-unregistered-dialect", "--mlir-print-op-generic", "-o", "model.mlir"]
    subprocess.run(generic, input=text, text=True, check=True)
    subprocess.run([TOOLS / "tosa-translate", "--serialize", "model.mlir", "-o", "model.tosa"], check=True)
    return Path("model.tosa").read_bytes()


def to_json(content):
    Path("model.tosa").write_bytes(content)
    subprocess.run([TOOLS / "flatc", "--json", "--strict-json", SCHEMA, "--", "model.tosa"], check=True)
    return json.loads(Path("model.json").read_text())


def from_json(graph):
    Path("model.json").write_text(json.dumps(graph))
    subprocess.run([TOOLS / "flatc", "--binary", SCHEMA, "model.json"], check=True)
    return Path("model.tosa").read_bytes()


def generate_tests(operators, per_type, options):
    from tosa_tools.generator.tosa_verif_build_tests import main

    selection = {"selection": {"default": {"permutes": ["type"], "maximum": per_type}}}
    Path("selection.json").write_text(json.dumps(dict.fromkeys(operators, selection)))
    chosen = ["--filter", rf"^({'|'.join(operators)})$", "--test-selection-config", "selection.json"]
    main(["-o", "tests", "--tosa-version", "1.0.2", *chosen, *options])
    cases = {}
    for path in sorted(Path("tests").rglob("desc.json")):
        description = json.loads(path.read_text())
        feeds = [load(path.parent / file) for file in description["ifm_file"]]
        cases[path.parent.name] = (path.parent / description["tosa_file"]).read_bytes(), plain(feeds)
    return cases


def serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The tools print to both.
    while sys.stdin.buffer.peek(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                answer = None, globals()[function](*arguments)
            except Exception as error:
                answer = f"{function}: {error!r}", None
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
