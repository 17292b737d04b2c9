"""The models of the race against the fastest peer, their inputs, and each family's goal."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import race
import race_onnx
from engines import Feeds
from make_onnx_models import MODELS
from racing import HERE

PUBLIC_MODELS = HERE.parent.parent / "shared" / "models"
MIXED_SHAPES = [(1, 9), (4, 24), (1, 57), (2, 100), (8, 16), (1, 200)]

Shapes = dict[str, tuple[int, ...]]


@dataclass
class Entrant:
    name: str
    model: str
    """A network that is made here, or a path among the public models."""
    work: list[Shapes] = field(default_factory=lambda: [{}])
    """The shapes of the open inputs, for each of the runs that are timed together."""
    constants: dict[str, int] = field(default_factory=dict)

    def path(self) -> Path:
        if self.model in MODELS:
            return race_onnx.find_model(self.model)
        return PUBLIC_MODELS / self.model if "/" in self.model else race.find_model(self.model)


def made(*names: str) -> list[Entrant]:
    return [Entrant(name, name) for name in names]


def minilm(name: str, *shapes: tuple[int, int]) -> Entrant:
    inputs = ("input_ids", "attention_mask", "token_type_ids")
    return Entrant(name, "minilm", [dict.fromkeys(inputs, shape) for shape in shapes])


FAMILIES = {
    "dense": made("resnet18", "resnet50", "vgg16", "densenet121", "inception_v3", "squeezenet1_1"),
    "mobile": [
        *made("mobilenet_v1", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0"),
        Entrant("face_landmark", "tflite/mediapipe_face_landmark_fp16.tflite"),
        Entrant("ultraface", "onnx/ultraface_rfb_320.onnx"),
    ],
    "integer": [
        *made("mobilenet_v1_int8", "mobilenet_v2_int8", "resnet50_int8", "inception_v3_int8"),
        Entrant("movenet_int8", "tflite/movenet_lightning_int8.tflite"),
        Entrant("mobilenet_v2_uint8", "tflite/mobilenet_v2_100_224_uint8.tflite"),
    ],
    "transformer": [
        minilm("minilm_32", (1, 32)),
        minilm("minilm_128", (1, 128)),
        minilm("minilm_mixed", *MIXED_SHAPES),
        Entrant("vit_base", "vit_base", [{"pixel_values": (1, 3, 224, 224)}]),
        Entrant("whisper_tiny_encoder", "whisper_tiny_encoder", [{"input_features": (1, 80, 3000)}]),
    ],
    "tiny": [
        Entrant("keyword_spotting", "tflite/mlperf_kws_int8.tflite"),
        Entrant("wake_words", "tflite/mlperf_vww_int8.tflite"),
        Entrant("anomaly_detection", "tflite/mlperf_anomaly_int8.tflite"),
        Entrant("silero_vad", "onnx/silero_vad.onnx", [{"input": (1, 576), "state": (2, 1, 128)}], {"sr": 16000}),
        Entrant("dtln", "onnx/dtln_1.onnx"),
    ],
}
GOALS = {"dense": 1.25, "mobile": 1.25, "integer": 1.4, "transformer": 1.1, "tiny": 1.75}


def make_feeds(entrant: Entrant, inputs: list[dict[str, object]], shapes: Shapes, seed: int) -> Feeds:
    """Noise, the fainter the higher the seed, since a trained network may answer all noise of one strength alike."""
    random = np.random.default_rng(seed)
    feeds: Feeds = {name: np.array(value) for name, value in entrant.constants.items()}
    for port in inputs:
        name, dtype = str(port["name"]), np.dtype(str(port["dtype"]))
        noise = random.uniform(-1, 1, shapes.get(name) or np.array(port["shape"])) / (1 + seed)
        if dtype == np.int64:
            noise = {"input_ids": 15000 + 14000 * noise, "attention_mask": np.ones_like(noise)}.get(name, 0 * noise)
        elif dtype.kind != "f":
            noise = np.interp(noise, (-1, 1), (np.iinfo(dtype).min, np.iinfo(dtype).max))
        feeds[name] = noise.astype(dtype)
    return feeds
