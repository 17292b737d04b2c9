"""Writes full-size ONNX models as their users would: with PyTorch's default exporter, and no simplifier.

The image networks have random weights. The transformers have their trained ones, from Hugging Face.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

TORCHVISION = {
    "resnet18": 224,
    "resnet50": 224,
    "vgg16": 224,
    "densenet121": 224,
    "inception_v3": 299,
    "squeezenet1_1": 224,
    "mobilenet_v2": 224,
    "mobilenet_v3_small": 224,
    "efficientnet_b0": 224,
}
IMAGE_SIDES = TORCHVISION | {"mobilenet_v1": 224}
TRANSFORMERS = ["minilm", "vit_base", "whisper_tiny_encoder", "distilgpt2"]
QUANTIZED = {"resnet50_qdq": "resnet50", "mobilenet_v2_qdq": "mobilenet_v2", "minilm_dynamic_int8": "minilm"}
"""From each quantised model to its float original."""


def random_images(count: int, side: int, seed: int) -> Any:
    """Noise over smooth patches, of differing strength, so that a picture's average says something about it."""
    random = np.random.default_rng(seed)
    patch = -(-side // 7)
    patches = np.kron(random.uniform(-1, 1, (count, 3, 7, 7)), np.ones((patch, patch)))[..., :side, :side]
    share = random.uniform(0.2, 0.8, (count, 1, 1, 1))
    return (share * patches + (1 - share) * random.uniform(-1, 1, patches.shape)).astype(np.float32)


def mobilenet_v1() -> Any:
    from torch import nn
    from torchvision.ops import Conv2dNormActivation

    unit = partial(Conv2dNormActivation, activation_layer=nn.ReLU6)
    layers, width = [unit(3, 32, stride=2)], 32
    for wider, stride in [
        (64, 1),
        (128, 2),
        (128, 1),
        (256, 2),
        (256, 1),
        (512, 2),
        *[(512, 1)] * 5,
        (1024, 2),
        (1024, 1),
    ]:
        layers += [unit(width, width, stride=stride, groups=width), unit(width, wider, kernel_size=1)]
        width = wider
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def image_network(name: str) -> Any:
    """A network that gives logits, and whose activations stay near unit size from end to end."""
    import torch
    import torchvision

    torch.manual_seed(0)
    options = {"aux_logits": False, "init_weights": False} if name == "inception_v3" else {}
    model = (torchvision.models.get_model(name, **options) if name in TORCHVISION else mobilenet_v1()).eval()

    def standardize(layer: Any, _: Any, result: Any) -> Any:
        """Does for a layer with a bias what a batch norm does for the others."""
        spread = result.std()
        layer.weight /= spread
        layer.bias /= spread
        centre = result.mean((0, 2, 3)) / spread - 0.5 if result[0, 0].numel() > 1 else torch.zeros_like(layer.bias)
        layer.bias -= centre
        return result / spread - centre.reshape(-1, *[1] * (result.ndim - 2))

    # Untrained batch norms let the activations vanish, and then any answer would pass. With full momentum, one
    # batch sets their statistics.
    hooks = []
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.train().momentum = 1.0
                layer.bias.normal_(0.5, 0.2)
            elif isinstance(layer, torch.nn.Conv2d | torch.nn.Linear) and layer.bias is not None:
                hooks.append(layer.register_forward_hook(standardize))
        model(torch.from_numpy(random_images(4, IMAGE_SIDES[name], 1)))
    for hook in hooks:
        hook.remove()
    return model.eval()


def export(model: Any, inputs: dict[str, Any], outputs: list[str], path: Path, **options: Any) -> None:
    import torch

    arguments = tuple(torch.as_tensor(value) for value in inputs.values())
    torch.onnx.export(
        model.eval(), arguments, path, input_names=list(inputs), output_names=outputs, external_data=False, **options
    )


def calling(model: Any, function: Callable[..., Any]) -> Any:
    """A module with the weights of `model`, from plain tensors to plain tensors."""
    import torch

    class Wrapper(torch.nn.Module):  # type: ignore[misc]
        def forward(self, *tensors: Any) -> Any:
            return function(self.model, *tensors)

    wrapper = Wrapper()
    wrapper.model = model
    return wrapper


def export_image_network(name: str, path: Path) -> None:
    export(image_network(name), {"image": random_images(1, IMAGE_SIDES[name], 0)}, ["logits"], path)


def fetch_minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def export_vit(path: Path) -> None:
    from transformers import ViTForImageClassification

    model = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(calling(model, lambda vit, x: vit(x).logits), {"pixel_values": random_images(1, 224, 0)}, ["logits"], path)


def export_whisper_encoder(path: Path) -> None:
    from transformers import WhisperModel

    encoder = calling(
        WhisperModel.from_pretrained("openai/whisper-tiny").encoder, lambda it, x: it(x).last_hidden_state
    )
    export(encoder, {"input_features": np.zeros((1, 80, 3000), np.float32)}, ["last_hidden_state"], path)


def export_gpt2(path: Path) -> None:
    """One graph serves both the prompt, with an empty cache, and each later token."""
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    def step(model: Any, tokens: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    heads, new, old = model.config.n_head, 3, 5
    entries = [f"{layer}.{part}" for layer in range(model.config.n_layer) for part in ("key", "value")]
    inputs = {
        "input_ids": torch.ones(1, new, dtype=torch.int64),
        "attention_mask": torch.ones(1, old + new, dtype=torch.int64),
        "position_ids": torch.arange(old, old + new)[None],
    } | {f"past_key_values.{entry}": torch.zeros(1, heads, old, model.config.n_embd // heads) for entry in entries}
    axes = ({1: "sequence"}, {1: "total"}, {1: "sequence"}, *[{2: "past"}] * len(entries))
    outputs = ["logits", *(f"present.{entry}" for entry in entries)]
    export(calling(model, step), inputs, outputs, path, dynamic_shapes=(axes,))


def lacks_byte_dot() -> bool:
    """On x86 without VNNI, ONNX Runtime's integer kernels saturate unless the weights keep to seven bits."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return "sse2" in flags and not flags & {"avx512_vnni", "avx_vnni"}


def quantize(name: str, original: Path, path: Path) -> None:
    from onnxruntime import quantization

    if not name.endswith("_qdq"):
        quantization.quantize_dynamic(original, path, reduce_range=lacks_byte_dot())
        return

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        images = iter(random_images(8, IMAGE_SIDES[QUANTIZED[name]], 2))

        def get_next(self) -> Any:
            return next(({"image": image[None]} for image in self.images), None)

    # Unsigned activations by signed weights are what ONNX Runtime runs fastest on x86.
    quantization.quantize_static(
        original,
        path,
        Samples(),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        reduce_range=lacks_byte_dot(),
    )


MAKERS: dict[str, Callable[[Path], None]] = {name: partial(export_image_network, name) for name in IMAGE_SIDES} | dict(
    zip(TRANSFORMERS, (fetch_minilm, export_vit, export_whisper_encoder, export_gpt2), strict=True)
)
MODELS = [*MAKERS, *QUANTIZED]


def make(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial_file = Path(scratch) / path.name
            if name in QUANTIZED:
                quantize(name, make(QUANTIZED[name], folder), partial_file)
            else:
                MAKERS[name](partial_file)
            partial_file.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets NAME.onnx, unless it has it already")
    parser.add_argument("names", nargs="+", choices=MODELS)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names:
        print(make(name, arguments.folder), flush=True)


if __name__ == "__main__":
    main()
