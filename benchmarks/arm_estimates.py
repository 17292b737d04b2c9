"""Estimates with llvm-mca how near the hot loops of the Arm kernels come to each core's peak. Nothing is run.

A share is the cycles that llvm-mca gives a loop of as many register-only multiplies, over those that it gives the real
loop. Its models know nothing of caches. A kernel is hot if it does 1% of the network's arithmetic. A shallow layer has
no loop over its depth: its innermost loop is a whole tile, which also scales, clamps and stores the results.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass

NETWORKS = [("mobilenet_v2", "float32"), ("mobilenet_v2", "int8"), ("resnet-50", "float32"), ("resnet-50", "int8")]
# LLVM has no model of the A76 itself, and the Neoverse N1 is derived from it.
MODELS = {
    "cortex-a72": "cortex-a72",
    "cortex-a76": "neoverse-n1",
    "neoverse-v1": "neoverse-v1",
    "cortex-a53": "cortex-a53",
    "cortex-a55": "cortex-a55",
}
MULTIPLY = re.compile(r"(fmla|smlal2?|sdot|smmla)\s")
# Kernels keep no frame pointer, so x29 is an ordinary register.
STACK = re.compile(r"\[sp\b")
STORE = re.compile(r"st[rp1u]")
HOT_SHARE = 0.01
ITERATIONS = 200
CHAINS = 24

Loop = list[str]


@dataclass
class Kernel:
    symbol: str
    work: float
    """Its share of the network's arithmetic."""
    loops: list[Loop]
    """The innermost ones that multiply, the largest tile's first."""
    share: float = 0

    @property
    def is_shallow(self) -> bool:
        return any(map(STORE.match, self.loops[0]))


def kiln(*arguments: str) -> str:
    command = [sys.executable, "-m", "tensorkiln", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def multiplies(loop: Loop) -> list[str]:
    return [line for line in loop if MULTIPLY.match(line)]


def innermost_loops(code: str) -> list[Loop]:
    loops = []
    for label, block in re.findall(r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*)", code, re.MULTILINE):
        lines = [line for raw in block.splitlines() if (line := raw.partition("//")[0].strip())]
        ends = [number for number, line in enumerate(lines) if line.endswith(label)]
        if ends and multiplies(loop := lines[: ends[0] + 1]):
            loops.append(loop)
    return sorted(loops, key=lambda loop: -len(multiplies(loop)))


def read_kernels(network: str, dtype: str, target: str) -> list[Kernel]:
    options = [f"zoo:{network}", "--dtype", dtype, "--target", target]
    assembly = kiln("compile", *options, "--emit", "asm")
    symbols = re.findall(r"^// (kiln_\w+):", assembly, re.MULTILINE)
    code = dict(re.findall(r"^(kiln_\w+):.*?\n(.*?)^\.Lfunc_end", assembly, re.MULTILINE | re.DOTALL))
    launched = re.findall(r"^  kernel (\d+)", kiln("compile", *options, "--emit", "plan"), re.MULTILINE)
    summary = json.loads(kiln("inspect", *options, "--json"))
    work: Counter[str] = Counter()
    for number, launch in zip(launched, summary["launches"], strict=True):
        # A chain's arithmetic is that of the contractions that it calls.
        symbol = symbols[int(number)]
        for doer in (callees := set(re.findall(r"bl\s+(kiln_contraction_\w+)", code[symbol]))) or [symbol]:
            work[doer] += launch["flops"] // max(len(callees), 1)
    weighted = [symbol for symbol in work if symbol.startswith(("kiln_contraction", "kiln_depthwise"))]
    kernels = [Kernel(symbol, work[symbol] / summary["flops"], innermost_loops(code[symbol])) for symbol in weighted]
    return [kernel for kernel in kernels if kernel.loops]


def cycles(loops: list[Loop], model: str) -> list[float]:
    regions = [f"// LLVM-MCA-BEGIN\n{chr(10).join(loop)}\n// LLVM-MCA-END\n" for loop in loops]
    command = ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={model}", f"-iterations={ITERATIONS}", "--all-views=false"]
    report = subprocess.run(
        [*command, "--summary-view"], input="".join(regions), capture_output=True, text=True, check=True
    )
    return [int(total) / ITERATIONS for total in re.findall(r"Total Cycles:\s+(\d+)", report.stdout)]


def in_registers(multiply: str) -> Loop:
    """Independent chains of one instruction."""
    name, sums, *factors = re.split(r",?\s+", multiply)
    sources = ", ".join(re.sub(r"^v\d+", f"v{number}", factor) for number, factor in enumerate(factors))
    return [f"{name} {re.sub(r'^v[0-9]+', f'v{8 + chain}', sums)}, {sources}" for chain in range(CHAINS)]


def estimate(kernels: list[Kernel], model: str) -> None:
    loops = [kernel.loops[0] for kernel in kernels]
    peaks = cycles([in_registers(multiplies(loop)[0]) for loop in loops], model)
    for kernel, loop, real, peak in zip(kernels, loops, cycles(loops, model), peaks, strict=True):
        kernel.share = len(multiplies(loop)) * peak / CHAINS / real


def mean_share(kernels: list[Kernel]) -> str:
    time = sum(kernel.work / kernel.share for kernel in kernels)
    return f"{sum(kernel.work for kernel in kernels) / time:.0%}" if kernels else "-"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench arm", description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(MODELS), help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--kernels", action="store_true", help="also list each kernel")
    arguments = parser.parse_args()
    print(f"{'target':<12} {'network':<21} depth loops  lowest hot  with shallow ones  depthwise  loops  with spills")
    for target in arguments.targets:
        for network, dtype in NETWORKS:
            kernels = read_kernels(network, dtype, target)
            estimate(kernels, MODELS.get(target, target))
            contractions = [kernel for kernel in kernels if "contraction" in kernel.symbol]
            deep = [kernel for kernel in contractions if not kernel.is_shallow]
            lowest = min(kernel.share for kernel in deep if kernel.work >= HOT_SHARE)
            depthwise = mean_share([kernel for kernel in kernels if kernel not in contractions])
            spills = {kernel.symbol: sum(any(map(STACK.search, loop)) for loop in kernel.loops) for kernel in kernels}
            figures = f"{mean_share(deep):>11} {lowest:>11.0%} {mean_share(contractions):>18} {depthwise:>10}"
            loops = sum(len(kernel.loops) for kernel in kernels)
            print(f"{target:<12} {f'{network} {dtype}':<21} {figures} {loops:>6} {sum(spills.values()):>12}")
            for kernel in kernels if arguments.kernels else []:
                size = f"{len(multiplies(kernel.loops[0]))} multiplies in {len(kernel.loops[0])}"
                shares = f"{kernel.work:5.1%} of the work, {kernel.share:4.0%}"
                print(f"  {kernel.symbol} {shares}, {size}, {spills[kernel.symbol]} with spills")


if __name__ == "__main__":
    main()
