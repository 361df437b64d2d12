"""Times Weft beside ONNX Runtime and OpenVINO.

Each engine runs in a process of its own, and they take turns for several rounds. A figure is the
median of the rounds. An error is the relative L2 distance from ONNX Runtime's output. A decoder is
timed for each token of a greedy generation.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import operators
from rival import PROMPT, TOKENS

HERE = Path(__file__).parent
RIVALS = ["onnxruntime", "openvino"]
GROUPS = {
    "suite": [
        "resnet50",
        "mobilenetv2",
        "convnext-t",
        "vit-b16",
        "bert-base",
        "minilm-l6",
        "distilgpt2",
        "whisper-encoder",
    ],
    "wide": [
        "densenet121",
        "efficientnet-b0",
        "regnet-y",
        "shufflenet-v2",
        "swin-t",
        "inception-v3",
        "mobilevit-xs",
        "dinov2-small",
        "deberta-v3",
        "mpnet-base",
        "wav2vec2",
        "detr",
        "unet",
        "lstm",
    ],
    "int8": ["resnet50-int8", "minilm-int8"],
    "decoders": ["distilgpt2-cache", "smollm2-int4"],
    "operators": list(operators.CASES),
}


@dataclass
class Engine:
    command: list[str]
    outputs: Path
    compile_seconds: float = 0
    reports: list[dict[str, float]] = field(default_factory=list)

    def take_turn(self) -> None:
        run = subprocess.run(self.command, capture_output=True, text=True)
        if run.returncode != 0:
            raise RuntimeError(f"{self.command}: {run.stderr}")
        if "tokens a second" in run.stderr:
            np.savez(self.outputs, tokens=np.array(run.stdout.split(), float))
            self.reports.append({"median_ms": 1e3 / float(run.stderr.split()[1])})
        else:
            self.reports.append(json.loads(run.stdout))

    def median(self, figure: str = "median_ms") -> float:
        return statistics.median(report.get(figure, np.nan) for report in self.reports)

    def error(self, reference: "Engine") -> float:
        actual, expected = np.load(self.outputs), np.load(reference.outputs)
        pairs = [(actual[k].astype(float), expected[k].astype(float)) for k in expected]
        return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)


def resized_inputs(model: Path, sizes: dict[str, int]) -> dict[str, np.ndarray]:
    inputs = dict(np.load(model.with_name("inputs.npz")))
    for value in onnx.load(model, load_external_data=False).graph.input:
        sides = zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True)
        shape = [sizes.get(dim.dim_param, extent) for dim, extent in sides]
        inputs[value.name] = np.resize(inputs[value.name], shape)
    return inputs


def prepare(name: str, arguments: argparse.Namespace, scratch: Path) -> tuple[Path, Path]:
    """Returns the model and its inputs."""
    if name in operators.CASES:
        return operators.write(name, scratch)
    is_dynamic = arguments.dim or name.endswith("-cache")
    files = ["dynamic.onnx", "dynamic_torchscript.onnx"] if is_dynamic else []
    files = files or ["model.onnx", "torchscript.onnx"]
    model = arguments.folder / name / files[0]
    if not model.with_name(f".{model.name}").exists():
        export = [sys.executable, HERE / "export.py", arguments.folder, name, "--files", *files]
        subprocess.run(export, check=True, stdout=sys.stderr)
    if not arguments.dim:
        return model, model.with_name("inputs.npz")
    sizes = {key: int(size) for key, size in (text.split("=") for text in arguments.dim)}
    np.savez(scratch / "inputs.npz", allow_pickle=False, **resized_inputs(model, sizes))
    return model, scratch / "inputs.npz"


def measure(name: str, arguments: argparse.Namespace, scratch: Path) -> dict[str, Engine]:
    model, inputs = prepare(name, arguments, scratch)
    decodes = name in GROUPS["decoders"]
    target = ["--precision", arguments.precision, "--cpu", arguments.cpu]
    engines = {}
    for label in ["weft", *arguments.rivals]:
        engine = engines[label] = Engine([], scratch / f"{label}.npz")
        shared = ["--input", str(inputs), "--output", str(engine.outputs)]
        shared += ["--threads", str(arguments.threads), "--seconds", str(arguments.seconds)]
        if label in RIVALS:
            engine.command = [sys.executable, str(HERE / "rival.py"), label, str(model)]
            engine.command += shared + target
            continue
        artifact, options = str(scratch / f"{label}.weft"), list(target)
        options += ["--cache", "past_key_values.*"] if decodes else []
        for key, array in np.load(inputs).items() if label == "pinned" else []:
            options += ["--shape", f"{key}={'x'.join(map(str, array.shape))}"]
        start = time.perf_counter()
        command = [arguments.bin / "weft", "compile", model, "-o", artifact, *options]
        subprocess.run(command, check=True)
        engine.compile_seconds = time.perf_counter() - start
        engine.command = [str(arguments.bin / "weft-run"), "bench", artifact, "--json", *shared]
        if decodes:
            cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[: arguments.threads]))
            engine.command = ["taskset", "-c", cpus, str(arguments.bin / "example-generate")]
            engine.command += [artifact, str(TOKENS), *map(str, PROMPT)]
    for _ in range(arguments.rounds):
        for engine in engines.values():
            engine.take_turn()
    return engines


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", default=["suite"], help=f"or {', '.join(GROUPS)}")
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, required=True, help="where models are kept")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each turn")
    parser.add_argument("--precision", default="high", help="fast gives OpenVINO bfloat16")
    parser.add_argument("--cpu", default="native", help="x86-64-v3 holds OpenVINO to AVX2")
    parser.add_argument("--dim", action="append", metavar="NAME=N", help="use dynamic axes")
    parser.add_argument(
        "--rivals",
        nargs="+",
        choices=[*RIVALS, "pinned"],
        default=RIVALS,
        help="the first is the reference; pinned is Weft with the inputs' shapes",
    )
    parser.add_argument("--against", choices=RIVALS, help="default: the fastest rival")
    parser.add_argument("--costs", action="store_true", help="add load time and memory")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    rivals = arguments.rivals
    columns = ["model", "weft ms", *(f"{rival} ms" for rival in rivals), "speed", "error"]
    columns += ["compile s", "first result ms", "peak MB"] if arguments.costs else []
    print_row(*columns)
    print_row(*["---"] * len(columns))

    speeds = []
    for name in [name for given in arguments.models for name in GROUPS.get(given, [given])]:
        with tempfile.TemporaryDirectory() as scratch:
            engines = measure(name, arguments, Path(scratch))
            error = engines["weft"].error(engines[rivals[0]])
        fastest = min(engines[r].median() for r in rivals if arguments.against in (None, r))
        speeds.append(fastest / engines["weft"].median())
        cells = [f"{engine.median():.3g}" for engine in engines.values()]
        cells += [f"{speeds[-1]:.2f}x", f"{error:.0e}"]
        if arguments.costs:
            cells.append(f"{engines['weft'].compile_seconds:.1f}")
            for figure in ["first_ms", "peak_mb"]:
                cells.append(" / ".join(f"{e.median(figure):.0f}" for e in engines.values()))
        is_random = (arguments.folder / name / "random").exists()
        print_row(name + (" (random weights)" if is_random else ""), *cells)
    mean = f"{statistics.geometric_mean(speeds):.2f}x"
    print_row("geometric mean", *[""] * (len(rivals) + 1), mean)


if __name__ == "__main__":
    main()
