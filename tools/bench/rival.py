"""Times one model in another engine, in float32, and reports as `weft bench --json` does."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Runner = Callable[[Arrays], Arrays]


def load_onnxruntime(model: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def load_openvino(model: Path, threads: int) -> Runner:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    try:
        compiled = openvino.Core().compile_model(model, "CPU", settings)
    except Exception:  # It has no one type for a refusal.
        compiled = openvino.Core().compile_model(model.with_stem("torchscript"), "CPU", settings)
    request = compiled.create_infer_request()

    def run(inputs: Arrays) -> Arrays:
        outputs = request.infer(inputs, share_inputs=True, share_outputs=True)
        return {port.any_name: array for port, array in outputs.items()}

    return run


def median_ms(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < 3:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> None:
    loaders = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=loaders)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", required=True)
    parser.add_argument("--output", required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()
    run = loaders[arguments.engine](arguments.model, arguments.threads)
    inputs = dict(np.load(arguments.input))
    np.savez(arguments.output, **run(inputs))
    median_ms(lambda: run(inputs), arguments.seconds / 10)
    print(json.dumps({"median_ms": median_ms(lambda: run(inputs), arguments.seconds)}))


if __name__ == "__main__":
    main()
