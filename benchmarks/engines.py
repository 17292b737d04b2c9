"""The engines of the race, each at its best settings for latency and behind its cheapest call.

As a script it is one engine's process, which obeys the pickled requests on its standard input.
"""

import importlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Arrays = list[NDArray[Any]]


@dataclass
class Setup:
    model: Path
    threads: int = 1
    precision: str = "float32"
    device: str = ""
    """The name of a Vulkan device, for ncnn."""


@dataclass
class Bound:
    """A model with its inputs in place."""

    call: Callable[[], object]
    outputs: Callable[[], Arrays]


Binder = Callable[[Feeds], Bound]


def start_tensorkiln(setup: Setup) -> Binder:
    import tensorkiln as tk

    session = tk.Session(setup.model, threads=setup.threads)

    def bind(feeds: Feeds) -> Bound:
        arrays = [feeds[port.name] for port in session.inputs]
        is_fixed = all(isinstance(extent, int) for port in session.outputs for extent in port.shape)
        call = session.bind(arrays).run if is_fixed else partial(session.run, arrays)
        return Bound(call, lambda: list(session.run(arrays).values()))

    return bind


def start_litert(setup: Setup, kernels: str = "AUTO") -> Binder:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType[kernels]
    interpreter = Interpreter(str(setup.model), num_threads=setup.threads, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()

    def bind(feeds: Feeds) -> Bound:
        def outputs() -> Arrays:
            for port in interpreter.get_input_details():
                interpreter.set_tensor(port["index"], feeds[port["name"]])
            interpreter.invoke()
            return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

        return Bound(interpreter.invoke, outputs)

    return bind


def start_onnxruntime(setup: Setup) -> Binder:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = setup.threads, 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(setup.model, options, ["CPUExecutionProvider"])

    def bind(feeds: Feeds) -> Bound:
        binding = session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        results: Arrays = session.run(None, feeds)
        for port, array in zip(session.get_outputs(), results, strict=True):
            binding.bind_ortvalue_output(port.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        return Bound(partial(session.run_with_iobinding, binding), lambda: results)

    return bind


def start_openvino(setup: Setup, shapes: Feeds | None = None) -> Binder:
    import openvino

    core = openvino.Core()
    model = core.read_model(setup.model)
    if shapes and model.is_dynamic():
        model.reshape({name: openvino.PartialShape(list(array.shape)) for name, array in shapes.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": setup.threads,
        "INFERENCE_PRECISION_HINT": "bf16" if setup.precision == "bfloat16" else "f32",
        # A pinned thread could not dodge the other engines' processes.
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()

    def bind(feeds: Feeds) -> Bound:
        tensors = {name: openvino.Tensor(array) for name, array in feeds.items()}
        # The public `infer` wraps this call in conversions that cost a small model more than its run.
        infer = super(openvino.InferRequest, request).infer
        call = partial(infer, tensors, True, False)
        return Bound(call, lambda: [np.array(array) for array in request.infer(tensors).to_tuple()])

    return bind


def start_ncnn(setup: Setup) -> Binder:
    """`setup.model` is the .param file that pnnx made."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = setup.threads, bool(setup.device)
    if setup.device:
        names = [ncnn.get_gpu_info(index).device_name() for index in range(ncnn.get_gpu_count())]
        if setup.device not in names:
            raise LookupError(f"its devices are {names}")
        net.set_vulkan_device(names.index(setup.device))
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_fp16_arithmetic = net.opt.use_bf16_storage = False
    net.load_param(str(setup.model))
    net.load_model(str(setup.model.with_suffix(".bin")))

    def bind(feeds: Feeds) -> Bound:
        (array,) = feeds.values()
        image = ncnn.Mat(array[0]).clone()

        def call() -> Any:
            with net.create_extractor() as extractor:
                extractor.input("in0", image)
                return extractor.extract("out0")[1]

        return Bound(call, lambda: [np.array(call())[None]])

    return bind


def start_tvm(setup: Setup) -> Binder:
    """Relax with its default pipeline for this CPU, and no tuning."""
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    os.environ["TVM_NUM_THREADS"] = str(setup.threads)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    machine = tvm.relax.VirtualMachine(tvm.compile(from_onnx(onnx.load(setup.model)), target), tvm.cpu())

    def bind(feeds: Feeds) -> Bound:
        call = partial(machine["main"], *map(tvm.runtime.tensor, feeds.values()))
        return Bound(call, lambda: [call().numpy()])

    return bind


def start_iree(setup: Setup) -> Binder:
    import subprocess
    import tempfile

    import iree.compiler
    import iree.runtime

    with tempfile.NamedTemporaryFile(suffix=".mlir") as text:
        importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx"]
        subprocess.run([*importer, str(setup.model), "-o", text.name], check=True)
        flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling"]
        program = iree.compiler.compile_file(text.name, target_backends=["llvm-cpu"], extra_args=flags)
    module = iree.runtime.load_vm_flatbuffer(program, driver="local-sync" if setup.threads == 1 else "local-task")
    function = module[next(name for name in module.vm_module.function_names if "$" not in name and name[0] != "_")]

    def bind(feeds: Feeds) -> Bound:
        call = partial(function, *feeds.values())
        return Bound(call, lambda: [np.array(call().to_host())])

    return bind


STARTERS: dict[str, Callable[[Setup], Binder]] = {
    "Tensorkiln": start_tensorkiln,
    "LiteRT": start_litert,
    "LiteRT reference": partial(start_litert, kernels="BUILTIN_REF"),
    "ONNX Runtime": start_onnxruntime,
    "OpenVINO": start_openvino,
    "ncnn": start_ncnn,
    "TVM": start_tvm,
    "IREE": start_iree,
}


class Worker:
    def __init__(self) -> None:
        self._bind: Binder
        self._work: list[Bound] = []

    def preload(self, module: str) -> None:
        importlib.import_module(module)

    def start(self, engine: str, setup: dict[str, Any], shapes: Feeds | None) -> float:
        """The seconds that it takes. An engine that gains by it is told the `shapes`, if they are always the same."""
        start = time.perf_counter()
        starter = partial(start_openvino, shapes=shapes) if engine == "OpenVINO" else STARTERS[engine]
        self._bind = starter(Setup(**setup))
        return time.perf_counter() - start

    def answer(self, work: list[Feeds]) -> Arrays:
        """Runs each of the feeds, which then are what `turn` times."""
        self._work = [self._bind(feeds) for feeds in work]
        return [array for bound in self._work for array in bound.outputs()]

    def turn(self, seconds: float) -> list[float]:
        calls = [bound.call for bound in self._work]
        times: list[float] = []
        end = time.perf_counter() + seconds
        # The first pass only brings the weights back into the caches.
        while len(times) < 2 or time.perf_counter() < end:
            start = time.perf_counter()
            for call in calls:
                call()
            times.append(time.perf_counter() - start)
        return times[1:]


def serve() -> None:
    os.environ["CI"] = "true"  # Turns OpenVINO's telemetry off.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    worker = Worker()
    requests = os.fdopen(0, "rb")
    while requests.peek():
        method, arguments = pickle.load(requests)
        try:
            reply = getattr(worker, method)(*arguments)
        except Exception as error:
            reply = RuntimeError(" ".join(str(error).split())[:200])
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
