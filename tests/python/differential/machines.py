"""The instruction sets that can run here, and runs of a library on them with a guard page beside every buffer."""

import functools
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import ROOT

EMULATORS = {"aarch64": ("qemu-aarch64", "aarch64-linux-gnu"), "armv7": ("qemu-arm", "arm-linux-gnueabihf")}


class RunError(Exception):
    pass


@dataclass(frozen=True)
class Machine:
    target: str
    arch: str
    share: int  # How many turns it has in the rotation.
    flag: str = ""  # What /proc/cpuinfo must list for it to run natively.
    qemu_cpu: str = ""

    @functools.cached_property
    def is_native(self):
        return self.arch == os.uname().machine and self.flag in ["", *Path("/proc/cpuinfo").read_text().split()]

    def runner(self, folder):
        """The command that starts run_library.c, which is built into the folder on first use."""
        program = folder / f"run_library-{self.arch}"
        if not program.exists():
            triple = f"{self.arch}-linux-gnu" + "eabihf" * (self.arch == "armv7")
            source = ROOT / "tests/cpp/harness/run_library.c"
            flags = [f"--target={triple}", "-fuse-ld=lld-22", "-rdynamic", f"-I{ROOT}/include"]
            subprocess.run(["clang-22", *flags, source, "-o", program], check=True)
        if self.is_native:
            return [program]
        emulator, root = EMULATORS[self.arch]
        return [
            emulator,
            "-cpu",
            self.qemu_cpu,
            "-L",
            f"/usr/{root}",
            "-E",
            f"LD_LIBRARY_PATH=/usr/{root}/lib",
            program,
        ]

    def run(self, library, series, ports, threads, folder):
        """The outputs for each list of inputs. One thread and `threads` must give the same bits."""
        inputs, outputs = folder / "inputs", folder / "outputs"
        arrays = [array for feeds in series for array in feeds]
        inputs.write_bytes(b"".join(np.int64([x.nbytes, *x.shape]).tobytes() + x.tobytes() for x in arrays))
        command = [*self.runner(folder), library, inputs, outputs, str(threads), str(len(series))]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if ended.returncode != 0:
            raise RunError(signal.strsignal(-ended.returncode) if ended.returncode < 0 else ended.stderr.strip())
        with outputs.open("rb") as file:
            return [[read_array(file, port) for port in ports] for _ in series]


def read_array(file, port):
    size, *shape = np.frombuffer(file.read(8 * (1 + len(port.shape))), np.int64)
    return np.frombuffer(file.read(size), port.dtype).reshape(shape)


ALL_MACHINES = [
    Machine("x86-64-v3", "x86_64", 6, "avx2"),
    Machine("x86-64", "x86_64", 3),
    Machine("cortex-a76", "aarch64", 2, "asimddp", "cortex-a76"),
    Machine("cortex-a7", "armv7", 1, "", "cortex-a7"),
    Machine("x86-64-v4", "x86_64", 4, "avx512vl"),
    Machine("cortex-a53", "aarch64", 1, "", "cortex-a53"),
    Machine("x86-64-v2", "x86_64", 1, "sse4_2"),
    Machine("neoverse-v1", "aarch64", 1, "i8mm", "max"),
    Machine("cascadelake", "x86_64", 2, "avx512_vnni"),
    Machine("cortex-a72", "aarch64", 1, "", "cortex-a72"),
    Machine("sandybridge", "x86_64", 1, "avx"),
    Machine("alderlake", "x86_64", 2, "avx_vnni"),
    Machine("cortex-a72-armhf", "armv7", 1, "", "cortex-a15"),
    Machine("sapphirerapids", "x86_64", 2, "amx_int8"),
]
MACHINES = {machine.target: machine for machine in ALL_MACHINES if machine.is_native or machine.qemu_cpu}
ROTATION = [machine for turn in range(6) for machine in MACHINES.values() if turn < machine.share]
