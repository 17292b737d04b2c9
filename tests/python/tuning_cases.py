"""A small network with something to tune, and its records."""

import json
from pathlib import Path

import numpy as np

import tensorkiln as tk
from harness import assert_close
from onnx_builder import GraphBuilder, run_onnxruntime


class Network:
    """Writes net.onnx into the working folder."""

    def __init__(self, seed=0, name="net.onnx"):
        random = np.random.default_rng(seed)
        g = GraphBuilder()
        x = g.input(random.standard_normal((1, 16, 12, 12), np.float32), "x")
        for shape in [(16, 16, 1, 1), (32, 16, 3, 3), (48, 32, 1, 1), (24, 48, 1, 1)]:
            x = g.node("Relu", g.node("Conv", x, random.standard_normal(shape, np.float32) / 8))
        self.path, self.model, self.feeds = name, g.model(x), g.feeds
        Path(name).write_bytes(self.model.SerializeToString())

    def assert_right(self, library):
        assert_close(tk.Session(library).run(self.feeds).values(), run_onnxruntime(self.model, self.feeds), 1e-4)


def read_records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def candidates(path):
    return [(it["decision"], it["choice"]) for it in read_records(path) if it["choice"] != "default"]
