"""The other side of tosa_tools.py: answers pickled calls on standard input, in the environment of Arm's tools."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from tosa_tools import tosa_reference_model

TOOLS = Path(tosa_reference_model.__file__).parents[1] / "bin"
SCHEMA = TOOLS / "tosa.fbs"


def plain(arrays):
    return [(array.dtype.name, array.shape, array.tobytes()) for array in arrays]


def run_reference(content, feeds, level):
    # It takes bfloat16 as bytes, and integers as signed.
    kinds = {"bfloat16": "V2", "uint8": "int8", "uint16": "int16"}
    arrays = [np.frombuffer(data, kinds.get(dtype, dtype)).reshape(shape) for dtype, shape, data in feeds]
    outputs, status = tosa_reference_model.run(content, arrays, tosa_level=level)
    if status != tosa_reference_model.GraphStatus.TOSA_VALID:
        raise ValueError(status.name)
    return plain(outputs)


def convert_tflite(content):
    import tosa_converter_for_tflite as converter

    Path("model.tflite").write_bytes(content)
    converter.tflite_flatbuffer_to_tosa_mlir("model.tflite", "model.mlir", converter.TosaConverterOutputFormat.Text)
    return Path("model.mlir").read_text()


def serialize_mlir(text):
    Path("model.mlir").write_text(text)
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


def generate_tests(options):
    from tosa_tools.generator.tosa_verif_build_tests import main

    main(["-o", "tests", "--tosa-version", "1.0.2", *options])
    cases = {}
    for path in sorted(Path("tests").rglob("desc.json")):
        description = json.loads(path.read_text())
        feeds = [np.load(path.parent / file) for file in description["ifm_file"]]
        # NumPy's files cannot name bfloat16.
        feeds = [feed.view(ml_dtypes.bfloat16) if feed.dtype == "V2" else feed for feed in feeds]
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
