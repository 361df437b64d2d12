"""Times Weft on Vulkan beside PyTorch on CUDA, on one card, with random weights.

Inputs and outputs stay on the card for both. PyTorch runs in a CUDA graph. An error is the relative
L2 distance from the network in float64.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from compare import print_row
from export import NETWORKS, export
from rival import median_ms

SECONDS = 0.3
COLUMNS = {
    "exact": ["weft exact", "weft high", "float32", "TF32"],
    "fast": ["weft fast", "compiled float16"],
}


def in_graph(function: Callable[[], Any]) -> Callable[[], None]:
    for _ in range(3):
        function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


class Weft:
    def __init__(self, program: Path, model: Path, inputs: Path, *options: str) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        artifact = self.folder / "model.weft"
        compile_command: list[Any] = [
            program,
            "compile",
            model,
            "-o",
            artifact,
            "--target",
            "vulkan",
        ]
        subprocess.run([*compile_command, *options], check=True)
        self.command: list[Any] = [program, "bench", artifact, "--json", "--input", inputs]
        self.command += ["--output", self.folder / "outputs.npz", "--seconds", str(SECONDS)]

    def report(self, *options: str) -> dict[str, float]:
        # The driver has a cache of its own, which would hide a first load.
        caches = {"XDG_CACHE_HOME": str(self.folder), "__GL_SHADER_DISK_CACHE": "0"}
        printed = subprocess.check_output([*self.command, *options], env=os.environ | caches)
        result: dict[str, float] = json.loads(printed)
        return result

    def error(self, exact: Any) -> float:
        actual = np.load(self.folder / "outputs.npz")["output"]
        return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))


def rivals_for(network: Any, inputs: list[torch.Tensor], fast: bool) -> list[Callable[[], None]]:
    if fast:
        torch.compiler.reset()
        halves = [x.half() if x.is_floating_point() else x for x in inputs]
        compiled = torch.compile(copy.deepcopy(network).half(), dynamic=False)
        return [in_graph(lambda: compiled(*halves))]
    graphs = []
    for allowed in (False, True):
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed
        graphs.append(in_graph(lambda: network(*inputs)))
    return graphs


def measure(name: str, arguments: argparse.Namespace, scratch: Path) -> list[str]:
    file = "dynamic.onnx" if arguments.batch > 1 else "model.onnx"
    export(name, arguments.folder, [file], random=True)
    model, sample = arguments.folder / name / file, scratch / "inputs.npz"
    torch.manual_seed(0)
    network = NETWORKS[name].build(False).eval().cuda()
    arrays = {key: x.numpy() for key, x in NETWORKS[name].inputs(batch=arguments.batch).items()}
    np.savez(sample, allow_pickle=False, **arrays)
    inputs = [torch.tensor(array).cuda() for array in arrays.values()]
    wide = [x.double() if x.is_floating_point() else x for x in inputs]
    exact = copy.deepcopy(network).double()(*wide).cpu().numpy()

    engines = []
    for precision in ["fast"] if arguments.fast else ["exact", "high"]:
        options = ["--precision", precision]
        options += [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in arrays.items()]
        if arguments.tune:
            command = [arguments.weft, "tune", model, "--target", "vulkan", "--input", sample]
            command += ["--seconds", arguments.tune, "-o", scratch / "plans", *options]
            subprocess.run(command, check=True, capture_output=True)
            options += ["--tuning", str(scratch / "plans")]
        engines.append(Weft(arguments.weft, model, sample, *options))
    rivals = rivals_for(network, inputs, arguments.fast)
    cold, warm = [engine.report() for engine in engines][-1], engines[-1].report()
    rounds = [
        [engine.report("--on-device")["median_ms"] for engine in engines]
        + [median_ms(rival, SECONDS) for rival in rivals]
        for _ in range(arguments.rounds)
    ]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    return [
        *(f"{time:.3g}" for time in times),
        " / ".join(f"{times[len(engines)] / time:.2f}x" for time in times[: len(engines)]),
        " / ".join(f"{engine.error(exact):.0e}" for engine in engines),
        f"{warm['median_ms']:.3g}",
        f"{cold['first_ms']:.0f} / {warm['first_ms']:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=NETWORKS)
    parser.add_argument("--weft", type=Path, default="build/bin/weft")
    parser.add_argument("--folder", type=Path, required=True, help="for the random-weight models")
    parser.add_argument("--fast", action="store_true", help="16 bits on both sides")
    parser.add_argument("--tune", metavar="SECONDS")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    columns = [f"{name} ms" for name in COLUMNS["fast" if arguments.fast else "exact"]]
    columns += ["speed", "error", "with host copies ms", "first result ms, cold / cached"]
    print_row(torch.cuda.get_device_name(), *columns)
    print_row(*["---"] * (len(columns) + 1))
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name in arguments.models:
            print_row(name, *measure(name, arguments, Path(scratch)))


if __name__ == "__main__":
    main()
