"""The job server's transport, job states, workers and bad input."""

import fcntl
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import FULL, KILN, kiln
from job_client import OMITTED, Server, data, edge, fused, messages, relu, single, tensor


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        server.initialize()
        yield server


def assert_failed(reply, cause):
    assert reply["status"] == "FAILED"
    assert cause in messages(reply, 3)


def submit_endless_job(server):
    """Its model is a pipe that nobody writes to."""
    pipe = server.folder / f"pipe{next(server.ids)}"
    os.mkfifo(pipe)
    return server.send("CompileModel", {"version": 1, "model": str(pipe), "fusion_op_name": "endless"})


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize(
    ("lines", "replies", "status"),
    [
        ("", "", 0),
        ("FINISH\nmore\n", "[~]ACK\n", 0),
        ("\r\nmore\n", "[~]ACK\n", 0),
        ("FINISH", "[~]ACK\n", 0),
        ("{not JSON\nFINISH\n", "[~]ERR\n", 2),
        ('{"job_id": 1}\nFINISH\n', "[~]ERR\n", 2),
        ("[1]\nFINISH\n", "[~]ERR\n", 2),
    ],
)
def test_what_ends_the_server_on_standard_input(lines, replies, status):
    result = subprocess.run([KILN, "serve"], input=lines, capture_output=True, text=True)
    assert (result.stdout, result.returncode) == (replies, status)


def test_descriptors_must_be_open():
    assert "the descriptor 77 is not open for reading" in kiln("serve", 77, 78, status=2)


def test_jobs_need_a_successful_initialize(server, tmp_path):
    (tmp_path / "file").touch()
    for content, cause in [
        ({}, "the key 'SocInfo' is missing"),
        ({"SocInfo": {}, "process_num": 25}, "'process_num' must be from 1 to 24"),
        ({"SocInfo": {"socVersion": "z80"}}, "socVersion: target 'z80': unknown CPU"),
        ({"SocInfo": {"op_debug_level": "5"}}, "'op_debug_level' must be"),
        ({"SocInfo": {"op_debug_dir": "file"}}, "cannot create this folder"),
    ]:
        assert_failed(server.send("Initialize", content), cause)
        early = server.submit("Compile", "early", relu())
        assert_failed(early, "send Initialize first")
    assert_failed(server.send("Query", {"source_id": 0, "job_id": 0}), "send Initialize first")
    server.initialize()
    assert server.query(early) == early


def test_a_reply_has_stamped_and_structured_messages(running):
    reply = running.submit("Compile", "odd [SP] [~] name", single("Frobnicate", [], []))
    assert list(reply) == ["status", "source_id", "job_id", "job_type", "fusion_op_name", "result", "process_info"]
    assert (reply["fusion_op_name"], reply["result"]) == ("odd [SP] [~] name", "Exception during job process")
    assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}\+00:00: the operator 'Frobnicate'", messages(reply, 3))
    assert json.loads(messages(reply, 4)).items() >= {"errCode": "unsupported", "op_name": "odd [SP] [~] name"}.items()
    assert running.query(reply) == reply


def test_debug_levels_add_messages(server):
    server.initialize({"op_debug_level": "1"})
    job = server.run("Compile", "relu", relu())
    assert [info["level"] for info in job["process_info"]] == [1, 0]
    assert "compiled librelu.so for host" in messages(job, 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source_id": None}, "the key 'source_id' is missing"),
        ({"job_id": 1.5}, "'job_id' must be an integer, not 1.5"),
        ({"job_content": None}, "the key 'job_content' is missing"),
        ({"job_content": []}, "'job_content' must be an object"),
        ({"job_type": "Compiel"}, "there is no job type 'Compiel'"),
        ({"job_type": 3}, "'job_type' must be a string"),
        ({"job_content": {"op_list": []}}, "the key 'fusion_op_name' is missing"),
        ({"job_content": {"fusion_op_name": "a"}}, "the key 'op_list' is missing"),
        ({"job_content": {"fusion_op_name": "a", "op_list": []}}, "holds no operator"),
        ({"job_content": {"fusion_op_name": "a", "op_list": [3]}}, "op_list[0]: the key 'type' is missing"),
        ({"job_type": "Query"}, "the key 'source_id' is missing"),
        ({"job_type": "Query", "job_content": {"source_id": 9, "job_id": 0}}, "source 9 has sent no job 0"),
        ({"job_type": "CompileModel", "job_content": {"version": 2}}, "reads version 1 of CompileModel, not 2"),
        ({"job_type": "CompileModel", "job_content": {"version": 1, "modle": "a"}}, "there is no key 'modle'"),
        ({"job_type": "CompileModel", "job_content": {"version": 1, "model": "a"}}, "give 'output' a path"),
    ],
)
def test_bad_envelopes(running, change, cause):
    request = {"source_id": 1, "job_id": 0, "job_type": "Compile", "job_content": {}} | change
    line = json.dumps({key: value for key, value in request.items() if value is not None})
    assert_failed(json.loads(running.say(line)), cause)


def relu_of(**change):
    return single("Relu", [{key: value for key, value in (tensor([6]) | change).items() if value is not None}], [X])


X, IMAGE, FILTER = tensor([6]), tensor([1, 3, 4, 4], format="NCHW"), tensor([3, 3, 1, 1])
WINDOW = {"stride": [1, 1, 1, 1], "pad_list": [0, 0, 0, 0]}
MALFORMED = [
    (relu_of(valid=None), "input_desc[0]: the key 'valid' is missing"),
    (relu_of(ori_shape=None), "the key 'ori_shape' is missing"),
    (relu_of(format=""), "'format' is empty"),
    (relu_of(dtype="float33"), "'float33' is no type"),
    (relu_of(shape=[6.5]), "'shape' must be a list of integers"),
    (relu_of(shape=[-3]), "a negative extent other than -1"),
    (relu_of(shape=[-1], range=[[5, 2]]), "'range' must be [min, max] in ascending order"),
    (relu_of(shape=[-1], range=[[1, 2], [1, 2]]), "one [min, max] for each axis"),
    (relu_of(shape=[2**62, 2**62]), "over the limit"),
    (relu_of(shape=[7]), "'y' is float32[7], but its descriptor says float32[6]"),
    (single("Relu", [IMAGE | {"format": "NHWC", "shape": [1, 2, 2, 2]}], [IMAGE]), "is not the original shape"),
    (single("Relu", [X, X], [X]), "it takes at most 1 operand"),
    (single("Relu", [X], [X, X]), "it has only 1 output"),
    (single("Relu", [OMITTED], [X]), "it needs an operand at position 0"),
    (single("Add", [X], [X]), "it needs an operand at position 1"),
    (single("Add", [X, tensor([5])], [X]), "do not broadcast"),
    (single("Concat", [[X]], [X]), "it needs the attribute 'axis'"),
    (single("Concat", [[X]], [X], {"axis": 0.5}), "'axis' must hold 32-bit integers"),
    (single("Cast", [X], [X], {"dst_type": 1}), "its 'dst_type' is float16, but its output is float32"),
    (single("BiasAdd", [IMAGE, X], [IMAGE]), "one value for each channel"),
    (single("Conv2D", [IMAGE, FILTER], [IMAGE], WINDOW | {"stride": [1, 1, 0, 1]}), "the strides must be"),
    (single("Conv2D", [IMAGE, FILTER], [IMAGE], WINDOW | {"stride": [2, 1, 1, 1]}), "the height and the width alone"),
    (single("Conv2D", [IMAGE, FILTER], [IMAGE], WINDOW | {"format": "NHWC"}), "its input's is NCHW"),
]
UNSUPPORTED = [
    (single("Frobnicate", [X], [X]), "the operator 'Frobnicate' is not known"),
    (relu_of(format="NC1HWC0"), "the format 'NC1HWC0' is not supported"),
    (relu_of(dtype="complex64"), "complex64 is not supported"),
    (relu_of(shape=[-2]), "has an unknown rank"),
    (relu_of(dtype="float16"), "'y' cannot be float32 beside an input of float16"),
    (single("Tanh", [tensor([6], "int32")], [X]), "not int32"),
    (single("Relu", [X], [X], {"slope": 0.1}), "the attribute 'slope' is not known"),
    (single("ReduceSum", [X, tensor([1], "int64")], [tensor([1])]), "needs a const_value"),
    (single("Conv2D", [IMAGE, FILTER], [IMAGE], WINDOW | {"offset_x": 3}), "offset_x and offset_w are not supported"),
]


@pytest.mark.parametrize(
    ("entry", "cause"), MALFORMED + UNSUPPORTED, ids=lambda value: value if type(value) is str else ""
)
def test_bad_operators(running, entry, cause):
    assert_failed(running.run("Compile", "bad", entry), cause)
    assert [path.name for path in running.kernel_meta.iterdir()] == ["file.lock"]
    check = running.submit("CheckSupport", "bad", entry)
    if (entry, cause) in MALFORMED:
        assert_failed(check, cause)
    else:
        assert (check["status"], check["result"]) == ("SUCCESS", "NOT_SUPPORTED")
        assert cause in messages(check, 2)


def test_bad_edges(running):
    a, b, c = (edge(name, [6]) for name in "abc")
    for op_list, cause in [
        ([fused("Neg", [c], [b]), fused("Neg", [b], [c])], "no entry before it has the output 'c'"),
        ([fused("Neg", [a], [b]), fused("Neg", [a], [b])], "two tensors are named 'b'"),
        ([fused("Neg", [a], [b]), fused("Neg", [edge("b", [5])], [c])], "'b' is float32[6], but its descriptor says"),
    ]:
        assert_failed(running.run("FusionOpCompile", "bad", data(a), *op_list), cause)
    assert_failed(running.submit("PreCompile", "bad", data(a), *op_list), "takes one operator, not 2")


def test_refused_lines_do_not_end_the_server(running):
    for line in ["AKG/START", "4", "300", "AKG/DATA", '{"op": "Fused"}', "AKG/WAIT", "AKG/START"]:
        assert_failed(json.loads(running.say(line)), "AKG requests are not supported")
    assert_failed(json.loads(running.say("x" * (2**24 + 1))), "over 16777216 bytes long")
    assert_failed(json.loads(running.say("x" * 2**25)), "over 16777216 bytes long")
    assert_failed(json.loads(running.say("[" * 100000 + "]" * 100000)), "levels deep")
    assert running.submit("CheckSupport", "[" * 100, relu())["result"] == "FULLY_SUPPORTED"


def test_names_stay_inside_kernel_meta(server, tmp_path):
    server.initialize(para_debug_path="requests")
    for name in ["../up", str(tmp_path / "absolute"), "a/b", "..", "", "line\nbreak", "n" * 250]:
        assert_failed(server.submit("Compile", name, relu()), "must be a file's")
    assert_failed(server.submit("Compile", "a\0b", relu()), "null characters")
    assert_failed(server.send("../../type", {}), "there is no job type")
    (tmp_path / "precious").write_text("mine")
    (server.kernel_meta / "kiln.json").symlink_to(tmp_path / "precious")
    for name in ["kiln", "9 $(lives) é.", "n" * 249]:
        assert tk.Session(server.compile(name, relu())).inputs[0].shape == (6,)
    assert (tmp_path / "precious").read_text() == "mine"
    assert {path.name for path in tmp_path.iterdir()} == {"kernel_meta", "requests", "precious"}


def test_requests_are_kept(server, tmp_path):
    server.initialize(para_debug_path="requests")
    server.compile("relu", relu())
    kept = {path.name: json.loads(path.read_text()) for path in (tmp_path / "requests").iterdir()}
    assert kept.keys() == {"Initialize_0_0.json", "Compile_0_1.json"}
    assert kept["Compile_0_1.json"]["job_content"]["op_list"] == [relu()]


@pytest.mark.parametrize("level", ["0", "3"])
def test_finalize_stops_jobs_and_deletes_nothing_outside(server, tmp_path, level):
    server.initialize({"op_debug_level": level}, process_num=1)
    outside = tmp_path / "other" / "kernel_meta"
    outside.mkdir(parents=True)
    (outside / "precious").touch()
    (server.kernel_meta / "link").symlink_to(outside)
    jobs = [submit_endless_job(server), server.submit("Compile", "waiting", relu())]
    assert server.send("Finalize", {"SocInfo": {"op_debug_dir": str(outside.parent)}})["status"] == "SUCCESS"
    assert (server.workers(), (outside / "precious").exists(), server.kernel_meta.exists()) == ([], True, level != "0")
    for job in jobs:
        assert_failed(server.query(job), "Finalize came before it had finished")
    assert_failed(server.submit("Compile", "late", relu()), "send Initialize first")
    server.initialize()
    assert server.compile("again", relu()).exists()


def test_queries_are_answered_while_workers_are_busy_and_one_may_die(server):
    server.initialize(process_num=2)
    endless = [submit_endless_job(server) for _ in range(2)]
    waiting = server.submit("Compile", "waiting", relu())
    assert server.submit("CheckSupport", "relu", relu())["result"] == "FULLY_SUPPORTED"
    assert [server.query(job)["status"] for job in [*endless, waiting]] == ["RUNNING"] * 3
    again = {"source_id": 0, "job_id": waiting["job_id"], "job_type": "Compile", "job_content": {}}
    assert_failed(json.loads(server.say(json.dumps(again))), "still running")

    first, second = server.workers()
    os.kill(first, signal.SIGKILL)
    assert server.binary(waiting).exists()
    killed, spared = sorted(map(server.query, endless), key=lambda job: job["status"])
    assert_failed(killed, "its worker was ended by signal 9")
    assert spared["status"] == "RUNNING"
    assert server.say("FINISH") == "ACK"
    assert not is_running(second)
    assert not list(server.kernel_meta.glob(".*"))


def test_workers_end_with_a_killed_server(server):
    server.initialize()
    server.query(submit_endless_job(server))
    (worker,) = server.workers()
    server.process.kill()
    assert server.replies.read() == ""
    while is_running(worker):
        time.sleep(0.01)


def test_a_job_that_hangs_or_waits_for_the_lock_runs_out_of_time(tmp_path):
    with Server(tmp_path, "--job-timeout", 1) as server:
        server.initialize()
        endless = submit_endless_job(server)
        with (server.kernel_meta / "file.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            blocked = server.submit("Compile", "blocked", relu())
            assert_failed(server.send("Initialize", {"SocInfo": server.soc}), "it ran for over 1 s")
            for job in (endless, blocked):
                assert_failed(server.wait(job), "it ran for over 1 s")
        assert [path.name for path in server.kernel_meta.iterdir()] == ["file.lock"]


def test_the_cache_can_be_left_alone(tmp_path, cache):
    libraries = []
    for flags in (["--no-cache"], [], []):
        with Server(tmp_path, *flags) as server:
            server.initialize()
            libraries.append(server.compile("relu", relu()).read_bytes())
        assert any(path.is_file() for path in cache.rglob("*")) == (not flags)
    assert len(set(libraries)) == 1


def test_many_queued_jobs_all_finish_and_leave_little(server):
    def private_bytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1])

    count = 1000 if FULL else 100
    server.initialize(process_num=2)
    server.compile("first", relu())
    before = private_bytes()
    # These hold all others in the queue.
    for _ in range(2):
        server.query(submit_endless_job(server))
    extents = [1 + i % (count // 10) for i in range(count)]
    jobs = [server.submit("Compile", f"relu_{i}", relu(n, ori_name=["n" * 4000])) for i, n in enumerate(extents)]
    assert {server.query(job)["status"] for job in jobs} == {"RUNNING"}
    for worker in server.workers():
        os.kill(worker, signal.SIGKILL)
    for job, extent in zip(jobs, extents, strict=True):
        x = np.linspace(-1, 1, extent, dtype="float32")
        np.testing.assert_array_equal(tk.Session(server.binary(job)).run([x])["y"], np.maximum(x, 0))
    left = (private_bytes() - before) / count
    print(f"{left:.0f} bytes for each of {count} jobs")
    assert left < 4096
