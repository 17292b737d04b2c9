"""Each script runs twice: with ONNX Runtime's module, and with the adapter in its place."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import onnx
import onnxruntime as real
import pytest

import tensorkiln.compat.onnxruntime as adapter
from adapter_scripts import Raised, assert_same, assert_second_start_compiles_nothing
from onnx_builder import GraphBuilder, declare


def assert_script_agrees(script):
    assert_same(list(script(adapter)), list(script(real)))


def ramp(*shape):
    return np.linspace(-1, 1, np.prod(shape), dtype=np.float32).reshape(shape)


def listed(arguments):
    return [(argument.name, argument.type, argument.shape, str(argument)) for argument in arguments]


def classifier():
    """From 'x' [batch size, 3] to 'logits' and 'label'."""
    g = GraphBuilder()
    x = g.input(ramp(1, 3), "x", ["batch size", 3])
    logits = g.node("MatMul", x, g.constant(np.cos(ramp(3, 4) * 9), "weights"), outputs=["logits"])
    g.node("ArgMax", logits, axis=1, keepdims=0, outputs=["label"])
    model = g.model(declare("logits", "float32", ["batch size", 4]), declare("label", "int64", ["batch size"]))
    model.producer_name, model.domain, model.doc_string, model.model_version = "maker", "org.example", "Sorts.", 7
    onnx.helper.set_model_props(model, {"names": "{0: 'é'}"})
    return model


@pytest.fixture
def path(tmp_path):
    onnx.save(classifier(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_classifying(path):
    def script(ort):
        for model in (path, str(path), path.read_bytes()):
            session = ort.InferenceSession(model, providers=["CPUExecutionProvider"])
            yield listed(session.get_inputs()), listed(session.get_outputs()), session.get_overridable_initializers()
            for batch in (1, 5):
                yield session.run(None, {session.get_inputs()[0].name: ramp(batch, 3)})
        for names in (["label"], ["label", "logits", "label"], []):
            yield session.run(output_names=names, input_feed={"x": ramp(2, 3)})
        yield session.run(None, {"x": [[1, 2, 3.5]]}), session.run(None, {"x": ramp(3, 2).T})
        yield session.get_providers(), session.get_provider_options(), ort.get_device()
        yield "CPUExecutionProvider" in ort.get_available_providers()
        metadata = session.get_modelmeta()
        yield {name: getattr(metadata, name) for name in dir(metadata) if not name.startswith("_")}

    assert_script_agrees(script)


def test_options(path):
    def script(ort):
        options = ort.SessionOptions()
        yield options.intra_op_num_threads, options.graph_optimization_level.name, options.execution_mode.name
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = 2, 1, 3
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("batch size", 2)
        options.add_free_dimension_override_by_name("unused", 9)
        yield options.get_session_config_entry("session.intra_op.allow_spinning")
        yield Raised(options.get_session_config_entry, "absent")
        session = ort.InferenceSession(path, sess_options=options, providers=[("CPUExecutionProvider", {})])
        yield listed(session.get_inputs()), listed(session.get_outputs())
        run_options = ort.RunOptions()
        run_options.log_severity_level = 4
        yield session.run(None, {"x": ramp(2, 3)}, run_options), Raised(session.run, None, {"x": ramp(3, 3)})
        run_options.terminate = True
        yield Raised(session.run, None, {"x": ramp(2, 3)}, run_options)
        for kind in (ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder):
            yield {name: int(member) for name, member in kind.__members__.items()}

    assert_script_agrees(script)


@pytest.mark.parametrize("ort", [adapter, real], ids=["adapter", "real"])
def test_the_thread_count_comes_from_either_package_s_options(ort):
    def threads():
        return {task.name for task in Path("/proc/self/task").iterdir()}

    g = GraphBuilder()
    model = g.model(g.node("MatMul", g.input(ramp(256, 256)), ramp(256, 256))).SerializeToString()
    adapter.InferenceSession(model)  # So that the cache has it, and no thread is started to compile.
    options = ort.SessionOptions()
    for count in (1, 2):
        options.intra_op_num_threads = count
        before = threads()
        session = adapter.InferenceSession(model, options)
        assert len(threads() - before) == count - 1
        assert session.get_session_options() is options


def test_an_absent_provider_is_a_warning(path):
    def script(ort):
        with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
            session = ort.InferenceSession(path, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
        yield session.get_providers(), session.run(None, {"x": ramp(1, 3)})

    assert_script_agrees(script)


@pytest.mark.filterwarnings("ignore::UserWarning")  # ONNX Runtime takes each letter for a provider, and falls back.
def test_a_provider_without_a_list(path):
    assert_script_agrees(lambda ort: [ort.InferenceSession(path, providers="CPUExecutionProvider").get_providers()])


def test_calls_that_have_nothing_to_do(path):
    def script(ort):
        yield ort.preload_dlls(cuda=False, cudnn=False), ort.set_seed(1), ort.InferenceSession(path).end_profiling()

    assert_script_agrees(script)


def test_running_from_many_threads(path):
    def script(ort):
        session = ort.InferenceSession(path)
        with ThreadPoolExecutor(6) as pool:
            yield from pool.map(lambda batch: session.run(None, {"x": ramp(batch, 3)}), range(1, 100))

    assert_script_agrees(script)


def test_running_in_the_background(path):
    def script(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        session, answers = ort.InferenceSession(path, options), SimpleQueue()
        for names, x in ((None, ramp(2, 3)), (["label"], ramp(5, 3)), (None, ramp(2, 4))):
            yield session.run_async(names, {"x": x}, lambda *answer: answers.put(answer), "mine")
            outputs, user_data, error = answers.get(timeout=60)
            yield outputs, user_data, error == ""

    assert_script_agrees(script)


def test_a_background_run_always_calls_back(path):
    script = """
import os, queue, sys, numpy as np, tensorkiln.compat.onnxruntime as ort
session, answers = ort.InferenceSession(sys.argv[1]), queue.SimpleQueue()
def count_outputs(names):
    session.run_async(names, {"x": np.ones((1, 3), "f4")}, lambda outputs, *_: answers.put(len(outputs)), None)
    return answers.get(timeout=60)
assert (count_outputs(5), count_outputs(None)) == (0, 2)
if os.fork() == 0:
    os._exit(count_outputs(None))
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.call([sys.executable, "-c", script, path]) == 2


def test_outputs_that_the_file_leaves_undescribed():
    g = GraphBuilder()
    x = g.input(ramp(2, 3, 4).astype(np.float64), "x", ["a.b", None, 4])
    model = g.model(g.node("Transpose", x), g.node("Shape", x), g.node("IsNaN", x)).SerializeToString()

    def script(ort):
        session = ort.InferenceSession(model)
        yield listed(session.get_inputs()), listed(session.get_outputs()), session.run(None, g.feeds)
        yield session.get_modelmeta().version

    assert_script_agrees(script)


def test_ranks_and_axes_that_only_the_feeds_settle():
    g = GraphBuilder()
    g.inputs = [declare("x", "float32"), declare("axes", "int64", [1])]
    model = g.model(declare(g.node("ReduceMax", "x", "axes"), "float32")).SerializeToString()
    feeds = [{"x": ramp(*shape), "axes": np.int64([axis])} for shape, axis in [((2, 3), 0), ((2, 3), 1), ((4,), 0)]]

    def script(ort):
        session = ort.InferenceSession(model)
        yield listed(session.get_inputs()), listed(session.get_outputs())
        with ThreadPoolExecutor(4) as pool:
            yield from pool.map(lambda feed: session.run(None, feed), feeds * 4)
        yield Raised(session.run, None, feeds[0] | {"axes": np.int32([0])})
        if ort is adapter:
            assert len(session.libraries) == len(feeds)

    assert_script_agrees(script)


def test_axes_of_one_name_need_not_be_equal():
    g = GraphBuilder()
    joined = g.node("Concat", g.input(ramp(2), "a", ["n"]), g.input(ramp(3), "b", ["n"]), axis=0)
    model = g.model(joined).SerializeToString()
    assert_script_agrees(lambda ort: ort.InferenceSession(model).run(None, g.feeds))


def test_feeding_an_initialiser():
    model = classifier()
    model.graph.input.append(declare("weights", "float32", [3, 4]))

    def script(ort):
        session = ort.InferenceSession(model.SerializeToString())
        yield listed(session.get_inputs()), listed(session.get_overridable_initializers())
        for weights in ({}, {"weights": ramp(3, 4)}, {"weights": -ramp(3, 4)}, {}):
            yield session.run(None, {"x": ramp(2, 3), **weights})

    assert_script_agrees(script)


def test_external_data(tmp_path):
    onnx.save(classifier(), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert_script_agrees(lambda ort: ort.InferenceSession(tmp_path / "model.onnx").run(None, {"x": ramp(2, 3)}))


def test_values_and_bindings(path):
    def script(ort):
        session = ort.InferenceSession(path)
        x = ort.OrtValue.ortvalue_from_numpy(ramp(2, 3))
        yield x.shape(), x.data_type(), x.device_name(), x.is_tensor(), session.run(None, {"x": x})
        yield [value.numpy().copy() for value in session.run_with_ort_values(["label"], {"x": x})]

        binding = session.io_binding()
        binding.bind_cpu_input("x", ramp(4, 3))
        binding.bind_output("label")
        binding.bind_output("logits", "cpu")
        session.run_with_iobinding(binding)
        yield binding.copy_outputs_to_cpu(), [value.shape() for value in binding.get_outputs()]

        binding.clear_binding_outputs()
        logits, label = ort.OrtValue.ortvalue_from_shape_and_type([2, 4], np.float32), np.zeros(2, np.int64)
        binding.bind_input("x", "cpu", 0, np.float32, x.shape(), x.data_ptr())
        binding.bind_ortvalue_output("logits", logits)
        binding.bind_output("label", "cpu", 0, np.int64, [2], label.ctypes.data)
        for scale in (1, -2):
            x.update_inplace(ramp(2, 3) * scale)
            session.run_with_iobinding(binding)
            yield logits.numpy().copy(), label.copy()

    assert_script_agrees(script)


def test_mistakes_raise_onnx_runtime_s_exceptions(path):
    g = GraphBuilder()
    unknown = g.model(g.node("Unknown", g.input(ramp(2)), domain="org.example")).SerializeToString()

    def script(ort):
        make = ort.InferenceSession
        yield Raised(make, path.with_name("absent.onnx")), Raised(make, b"not a model"), Raised(make, classifier())
        yield Raised(make, path.read_bytes()[:60]), Raised(make, unknown)
        run, x = make(path).run, ramp(2, 3)
        yield Raised(run, ["absent"], {"x": x}), Raised(run, "label", {"x": x})
        for feeds in ({}, {"y": x}, {"x": x, "y": x}, {"x": x[0]}, {"x": x.T}, {"x": x.astype(float)}):
            yield Raised(run, None, feeds)
        yield run(None, {"x": x})

    assert_script_agrees(script)


def test_a_run_that_fails_leaves_the_session_usable():
    g = GraphBuilder()
    model = g.model(g.node("Reshape", g.input(ramp(6), "x", ["n"]), np.int64([-1, 3]))).SerializeToString()

    def script(ort):
        session = ort.InferenceSession(model)
        yield Raised(session.run, None, {"x": ramp(4)}), session.run(None, g.feeds)

    assert_script_agrees(script)


def test_a_second_start_compiles_nothing(cache, path):
    script = """
import tensorkiln.compat.onnxruntime as ort
model = ort.InferenceSession("model.onnx")
model.run(None, {"x": [[1, 2, 3]]})
"""
    assert_second_start_compiles_nothing(script, path.parent)
