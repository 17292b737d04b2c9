"""`compile_many` and `tune` on executors, and on a Dask cluster that loses a worker."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
from distributed import Client, LocalCluster

import tensorkiln as tk
from tensorkiln import _native
from tuning_cases import Network, candidates


@pytest.fixture
def nets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [Network(seed, f"net{seed}.onnx") for seed in range(3)]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        yield client


def saved(library):
    library.save("saved.so")
    return Path("saved.so").read_bytes()


def kill_one_worker_in(client, function, mark):
    """The first worker to call that function of libkiln gets through it, and dies before it can reply."""

    def arm():
        original = getattr(_native, function)

        def fatal(*arguments):
            setattr(_native, function, original)
            result = original(*arguments)
            try:
                mark.mkdir()
            except FileExistsError:
                return result
            return os.kill(os.getpid(), signal.SIGKILL)

        setattr(_native, function, fatal)

    client.wait_for_workers(2)
    client.run(arm)


def test_threads_give_the_libraries_of_compile_in_order(nets):
    models = [nets[0].path, nets[1].model, (nets[2].path, {"opt_level": 1})]
    expected = [tk.compile(nets[0].path), tk.compile(nets[1].model), tk.compile(nets[2].path, opt_level=1)]
    with ThreadPoolExecutor(2) as pool:
        assert list(map(saved, tk.compile_many(models, pool, cache=False))) == list(map(saved, expected))
        with pytest.raises(tk.Error, match=r"^absent\.onnx: cannot read it"):
            tk.compile_many([nets[0].path, "absent.onnx"], executor=pool)
        Path("notes").write_text("mine\n")
        with pytest.raises(tk.Error, match=r"^notes, line 1"):
            tk.compile_many([nets[0].path], pool, records="notes")
        with pytest.raises(tk.Error, match="a model and its keywords"):
            tk.compile_many([(nets[0].path, "rpi5")], pool)
    assert list(map(saved, tk.compile_many(models))) == list(map(saved, expected))
    assert tk.compile_many([nets[0].path], executor="dynamic")[0].summary["executor"] == "dynamic"


def test_a_worker_that_does_not_see_the_file_is_sent_it(nets):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, function, job):
            Path(nets[0].path).rename("hidden")
            (future := super().submit(function, job)).exception()
            Path("hidden").rename(nets[0].path)
            return future

    with Elsewhere() as pool:
        nets[0].assert_right(tk.compile_many([nets[0].path], pool)[0])


def test_a_worker_with_other_external_data_does_not_compile_it(nets):
    class WithOtherWeights(ThreadPoolExecutor):
        def submit(self, function, job):
            Path("w.bin").write_bytes(bytes(Path("w.bin").stat().st_size))
            return super().submit(function, job)

    onnx.save(nets[0].model, "apart.onnx", save_as_external_data=True, location="w.bin")
    with WithOtherWeights() as pool, pytest.raises(tk.Error, match=r"'w\.bin'"):
        tk.compile_many(["apart.onnx"], pool)


def test_dask_compiles_though_a_worker_dies(nets, client, tmp_path):
    kill_one_worker_in(client, "Library", tmp_path / "died")
    libraries = tk.compile_many([net.path for net in nets], executor=client.get_executor())
    assert (tmp_path / "died").exists()
    for net, library in zip(nets, libraries, strict=True):
        assert saved(library) == saved(tk.compile(net.path))
        net.assert_right(library)


def test_dask_tunes_though_a_worker_dies(nets, client, tmp_path):
    kill_one_worker_in(client, "tune", tmp_path / "died")
    report = tk.tune(nets[0].path, "r", budget=0.001, executor=client)
    assert (tmp_path / "died").exists()
    assert report["candidates"] == len(set(candidates("r"))) == len(candidates("r")) == 4
    nets[0].assert_right(tk.compile(nets[0].path, records="r"))
