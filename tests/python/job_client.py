"""A client of MindSpore's compile-server protocol that uses nothing of Tensorkiln's but the command."""

import hashlib
import itertools
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np

from harness import KILN

OMITTED = {"name": "optional_", "valid": False, "shape": "NULL"}
FILLERS = {"L1_addr_offset": 0, "L1_fusion_type": -1, "L1_workspace_size": -1, "addr_type": 0, "split_index": 0}
FILLERS |= {"slice_offset": [], "total_shape": [], "valid_shape": []}


class Server:
    def __init__(self, folder, *flags):
        self.folder = Path(folder)
        self.kernel_meta = self.folder / "kernel_meta"
        self.ids = itertools.count()
        (server_reads, requests), (replies, server_writes) = os.pipe(), os.pipe()
        inherited = (server_reads, server_writes)
        command = [KILN, "serve", *map(str, (*inherited, *flags))]
        self.process = subprocess.Popen(command, pass_fds=inherited, cwd=folder, stdin=subprocess.DEVNULL)
        for descriptor in inherited:
            os.close(descriptor)
        self.requests, self.replies = os.fdopen(requests, "w"), os.fdopen(replies)
        self.soc = {"socVersion": "host", "autoTilingMode": "NO_TUNE", "offlineTune": False, "op_debug_level": "3"}
        self.soc |= {"op_debug_dir": str(folder), "op_bank_path": "", "coreNum": "", "l2Mode": "2"}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.requests.close()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            self.replies.close()

    def say(self, line):
        self.requests.write(line + "\n")
        self.requests.flush()
        reply = self.replies.readline()
        assert reply.startswith("[~]")
        assert " " not in reply
        return reply[3:-1].replace("[LF]", "\n").replace("[SP]", " ")

    def send(self, job_type, content):
        request = {"source_id": 0, "job_id": next(self.ids), "job_type": job_type, "job_content": content}
        reply = json.loads(self.say(json.dumps(request)))
        assert [reply[key] for key in ("source_id", "job_id", "job_type")] == [0, request["job_id"], job_type]
        assert [info["index"] for info in reply["process_info"]] == list(range(len(reply["process_info"])))
        return reply

    def initialize(self, soc=None, **content):
        self.soc |= soc or {}
        reply = self.send("Initialize", {"process_num": 2, "para_debug_path": "", "SocInfo": self.soc} | content)
        assert (reply["status"], reply["result"]) == ("SUCCESS", "Success"), reply
        return reply

    def query(self, job):
        reply = self.send("Query", {"source_id": job["source_id"], "job_id": job["job_id"]})
        assert reply["status"] == "SUCCESS", reply
        return json.loads(reply["result"])

    def wait(self, job):
        while (job := self.query(job))["status"] == "RUNNING":
            time.sleep(0.003)
        return job

    def submit(self, job_type, name, *op_list):
        content = {"SocInfo": self.soc, "fusion_op_name": name, "full_name": f"net/{name}", "l1_size": -1}
        return self.send(job_type, content | {"op_list": op_list})

    def run(self, job_type, name, *op_list):
        return self.wait(self.submit(job_type, name, *op_list))

    def binary(self, job):
        """Waits for a compile job, and finds its library as the framework's loader does."""
        job = self.wait(job)
        assert job["status"] == "SUCCESS", job
        description = json.loads((self.kernel_meta / f"{job['fusion_op_name']}.json").read_text())
        assert description.keys() >= {"binFileName", "binFileSuffix", "kernelName", "blockDim", "magic", "sha256"}
        path = self.kernel_meta / f"lib{description['binFileName']}{description['binFileSuffix']}"
        assert hashlib.sha256(path.read_bytes()).hexdigest() == description["sha256"]
        assert ("compileInfo" in description) == bool(job["result"] and json.loads(job["result"]))
        return path

    def compile(self, name, *op_list):
        is_fused = sum(entry["type"] != "Data" for entry in op_list) > 1
        return self.binary(self.submit("FusionOpCompile" if is_fused else "Compile", name, *op_list))

    def workers(self):
        return [
            int(pid) for pid in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        ]


def messages(reply, level):
    return "\n".join(info["message"] for info in reply["process_info"] if info["level"] == level)


def tensor(shape, dtype="float32", format="ND", **more):
    """The descriptor of a single operator's tensor, from its shape or from an array."""
    if isinstance(shape, np.ndarray | np.generic):
        shape, dtype = shape.shape or [1], shape.dtype.name
    descriptor = {"valid": True, "param_type": "required", "dtype": dtype, "data_type": dtype, "format": format}
    descriptor |= {"shape": list(shape), "ori_shape": list(shape), "ori_format": "NCHW" if format == "ND" else format}
    return descriptor | {"range": [[n, n] if n >= 0 else [1, -1] for n in shape]} | FILLERS | more


def attribute_keys(attributes):
    attrs = [{"name": name, "value": value, "valid": True} for name, value in attributes.items()]
    return {"attrs": attrs, "attr_desc": list(attributes.values())} if attrs else {}


def single(type, inputs, outputs, attributes=None, **more):
    def named(item, name):
        if isinstance(item, list):
            return [named(part, f"{name}_dynamic_{i}") | {"param_type": "dynamic"} for i, part in enumerate(item)]
        return {"name": name} | (item if isinstance(item, dict) else tensor(item))

    entry = {"type": type, "func_name": type.lower(), "name": f"net/{type}", "py_module_path": "/no/such/folder"}
    entry["input_desc"] = [named(item, f"x_{i}") for i, item in enumerate(inputs)]
    entry["output_desc"] = [named(item, f"y{i or ''}") for i, item in enumerate(outputs)]
    return entry | {"build_type": "accurately_build"} | attribute_keys(attributes or {}) | more


def edge(name, shape, dtype="float32", format="ND", **more):
    return {"name": name, "shape": list(shape), "dtype": dtype, "format": format, "output_index": 0} | more


def data(descriptor):
    return {"type": "Data", "name": descriptor["name"], "output_desc": [descriptor]}


def fused(type, inputs, outputs, attributes=None, **more):
    entry = {"type": type, "func_name": type.lower(), "name": outputs[0]["name"]}
    return entry | {"input_desc": inputs, "output_desc": outputs} | attribute_keys(attributes or {}) | more


def relu(extent=6, **more):
    return single("Relu", [tensor([extent])], [tensor([extent])], **more)
