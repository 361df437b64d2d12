"""Times Weft beside ONNX Runtime and OpenVINO.

Each engine runs in a process of its own, and they take turns for several rounds. A time is the
median of the rounds' medians. An error is the relative L2 distance from ONNX Runtime's output.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
RIVALS = ["onnxruntime", "openvino"]


@dataclass
class Engine:
    command: list[str]
    outputs: Path
    times: list[float] = field(default_factory=list)

    def take_turn(self) -> None:
        command = [*self.command, "--output", str(self.outputs)]
        report = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        self.times.append(json.loads(report)["median_ms"])

    def median(self) -> float:
        return statistics.median(self.times)

    def error(self, reference: "Engine") -> float:
        actual, expected = np.load(self.outputs), np.load(reference.outputs)
        norm = np.linalg.norm
        return max(float(norm(actual[k] - expected[k]) / norm(expected[k])) for k in expected)


def measure(folder: Path, arguments: argparse.Namespace, scratch: Path) -> dict[str, Engine]:
    model, artifact = str(folder / "model.onnx"), str(scratch / "model.weft")
    options = ["--precision", arguments.precision, "--cpu", arguments.cpu]
    subprocess.run([arguments.weft, "compile", model, "-o", artifact, *options], check=True)
    commands = {"weft": [arguments.weft, "bench", artifact, "--json"]}
    for rival in arguments.rivals:
        commands[rival] = [sys.executable, str(HERE / "rival.py"), rival, model]
    shared = ["--input", str(folder / "inputs.npz"), "--threads", str(arguments.threads)]
    shared += ["--seconds", str(arguments.seconds)]
    engines = {
        name: Engine(line + shared, scratch / f"{name}.npz") for name, line in commands.items()
    }
    for _ in range(arguments.rounds):
        for engine in engines.values():
            engine.take_turn()
    return engines


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("models", nargs="*", help="default: the whole suite")
    parser.add_argument("--weft", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, required=True, help="where models are kept")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each turn")
    parser.add_argument("--precision", default="high")
    parser.add_argument("--cpu", default="native")
    parser.add_argument(
        "--no-openvino", dest="rivals", action="store_const", const=RIVALS[:1], default=RIVALS
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    export = [sys.executable, HERE / "export.py", arguments.folder, *arguments.models]
    subprocess.run(export, check=True, stdout=sys.stderr)
    rivals = arguments.rivals
    columns = ["model", *(f"{name} ms (error)" for name in ["weft", *rivals])]
    columns += [f"speed over {rival}" for rival in rivals]
    print_row(*columns)
    print_row(*["---"] * len(columns))

    speeds = []
    for name in arguments.models or sorted(path.name for path in arguments.folder.iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            engines = measure(arguments.folder / name, arguments, Path(scratch))
            cells = [
                f"{e.median():.3g} ({e.error(engines[rivals[0]]):.1e})" for e in engines.values()
            ]
        speeds.append([engines[rival].median() / engines["weft"].median() for rival in rivals])
        note = ", random weights" if (arguments.folder / name / "random").exists() else ""
        print_row(name + note, *cells, *(f"{speed:.2f}x" for speed in speeds[-1]))
    means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*speeds, strict=True)]
    print_row("geometric mean", *[""] * (len(rivals) + 1), *means)


if __name__ == "__main__":
    main()
