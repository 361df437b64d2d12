"""Times one model in another engine, and reports as `weft bench --json` does."""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Runner = Callable[[Arrays], Arrays]
PROMPT = [464, 3290, 318, 257, 845]
TOKENS = 128


def onnxruntime_loader(arguments: argparse.Namespace) -> Callable[[Path], Runner]:
    import onnxruntime

    def load(model: Path) -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = arguments.threads
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))

    return load


def openvino_loader(arguments: argparse.Namespace) -> Callable[[Path], Runner]:
    if arguments.cpu == "x86-64-v3":
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    import openvino

    def load(model: Path) -> Runner:
        settings = {"INFERENCE_NUM_THREADS": arguments.threads}
        settings["INFERENCE_PRECISION_HINT"] = "bf16" if arguments.precision == "fast" else "f32"
        try:
            compiled = openvino.Core().compile_model(model, "CPU", settings)
        except Exception:  # It has no one type for a refusal.
            older = "dynamic_torchscript" if model.stem == "dynamic" else "torchscript"
            compiled = openvino.Core().compile_model(model.with_stem(older), "CPU", settings)
        request = compiled.create_infer_request()

        def run(inputs: Arrays) -> Arrays:
            outputs = request.infer(inputs, share_inputs=True, share_outputs=not decodes(inputs))
            return {port.any_name: array for port, array in outputs.items()}

        return run

    return load


def median_ms(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < 3:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def decodes(inputs: Arrays) -> bool:
    return "past_key_values.0.key" in inputs


def generate(run: Runner, sample: Arrays) -> tuple[list[int], float]:
    """Returns the new tokens, and the milliseconds for each after the first."""
    cache = {name: x[:, :, :0] for name, x in sample.items() if name.startswith("past")}
    tokens, held, times = list(PROMPT), 0, []
    for _ in range(TOKENS):
        step = {"input_ids": np.array([tokens[held:]])}
        step["attention_mask"] = np.ones((1, len(tokens)), np.int64)
        step["position_ids"] = np.arange(held, len(tokens))[None]
        outputs = run(step | cache)
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        held = len(tokens)
        tokens.append(int(outputs["logits"][0, -1].argmax()))
        times.append(time.perf_counter())
    return tokens[len(PROMPT) :], (times[-1] - times[0]) / (TOKENS - 1) * 1e3


def main() -> None:
    loaders = {"onnxruntime": onnxruntime_loader, "openvino": openvino_loader}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=loaders)
    parser.add_argument("model", type=Path)
    for name in ["--input", "--output", "--precision", "--cpu"]:
        parser.add_argument(name, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()
    load = loaders[arguments.engine](arguments)
    inputs = dict(np.load(arguments.input))
    start = time.perf_counter()
    run = load(arguments.model)
    outputs = run(inputs)
    report = {"first_ms": (time.perf_counter() - start) * 1e3}
    if decodes(inputs):
        tokens, report["median_ms"] = generate(run, inputs)
        np.savez(arguments.output, tokens=tokens)
    else:
        np.savez(arguments.output, **outputs)
        median_ms(lambda: run(inputs), arguments.seconds / 10)
        report["median_ms"] = median_ms(lambda: run(inputs), arguments.seconds)
    status = Path("/proc/self/status").read_text().split()
    report["peak_mb"] = int(status[status.index("VmHWM:") + 1]) / 1024
    print(json.dumps(report))


if __name__ == "__main__":
    main()
