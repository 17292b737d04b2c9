"""Compiles the digit classifier, runs it on a sample, and times it beside LiteRT."""

import statistics
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

import tensorkiln as tk

HERE = Path(__file__).resolve().parent
MODEL = HERE / "digits.tflite"
TURNS, CALLS = 30, 200


def main() -> None:
    image = np.load(HERE / "three.npy")
    labels = (HERE / "labels.txt").read_text().split()

    start = time.perf_counter()
    session = tk.Session(tk.compile(MODEL))
    compile_seconds = time.perf_counter() - start

    interpreter = Interpreter(str(MODEL))
    interpreter.allocate_tensors()
    input_index = interpreter.get_input_details()[0]["index"]
    output_index = interpreter.get_output_details()[0]["index"]

    def run_tensorkiln() -> NDArray[Any]:
        (scores,) = session.run([image]).values()
        return scores

    def run_litert() -> Any:
        interpreter.set_tensor(input_index, image)
        interpreter.invoke()
        return interpreter.get_tensor(output_index)

    engines = {"Tensorkiln": run_tensorkiln, "LiteRT": run_litert}
    turns = [{name: timeit.timeit(run, number=CALLS) / CALLS for name, run in engines.items()} for _ in range(TURNS)]

    print(f"\nCompiled {MODEL.name} in {compile_seconds:.2f} s. The sample:\n")
    for row in image[0, :, :, 0]:
        print("    " + "".join(2 * " .:*#"[round(4 * float(pixel))] for pixel in row))
    print()
    for name, run in engines.items():
        scores = run()[0]
        microseconds = 1e6 * statistics.median(turn[name] for turn in turns)
        print(f"{name:<10} says {labels[scores.argmax()]} ({scores.max():.4f}) in {microseconds:.1f} us")


if __name__ == "__main__":
    main()
