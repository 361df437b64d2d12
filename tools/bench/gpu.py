"""Times Weft on Vulkan beside PyTorch on CUDA, on one card, with random weights.

Weft's time includes copying inputs and outputs, and PyTorch's does not. TF32 is off. The error is
Weft's relative L2 distance from the network in float64; PyTorch's own stands beside it.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from compare import print_row
from export import export
from networks import SUITE
from rival import median_ms


def measure(name: str, arguments: argparse.Namespace, outputs: Path) -> list[str]:
    folder = arguments.folder / name
    if not (folder / "inputs.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        export(name, folder, random=True)
    torch.manual_seed(0)
    network = SUITE[name].build(False).eval().cuda()
    inputs = [torch.tensor(array).cuda() for array in np.load(folder / "inputs.npz").values()]

    def eager() -> None:
        network(*inputs)
        torch.cuda.synchronize()

    median_ms(eager, 0.2)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = network(*inputs)

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    command = [arguments.weft, "bench", folder / "model.onnx", "--target", "vulkan", "--json"]
    command += ["--input", folder / "inputs.npz", "--output", outputs, "--seconds", "0.5"]
    command += ["--precision", arguments.precision]
    rounds = []
    for _ in range(arguments.rounds):
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        rounds.append([report["median_ms"], median_ms(eager, 0.5), median_ms(replay, 0.5)])
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]

    results = [np.load(outputs)["output"], result.cpu().numpy()]
    wide = [x.double() if x.is_floating_point() else x for x in inputs]
    exact = network.double()(*wide).cpu().numpy()
    errors = [np.linalg.norm(actual - exact) / np.linalg.norm(exact) for actual in results]
    return [*(f"{time:.3g}" for time in times), f"{errors[0]:.1e} ({errors[1]:.1e})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", choices=SUITE)
    parser.add_argument("--weft", default="build/bin/weft")
    parser.add_argument("--folder", type=Path, required=True, help="for the random-weight models")
    parser.add_argument("--precision", default="exact")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print_row(torch.cuda.get_device_name(), "weft ms", "eager ms", "CUDA graph ms", "error")
    print_row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name in arguments.models:
            print_row(name, *measure(name, arguments, Path(scratch) / "outputs.npz"))


if __name__ == "__main__":
    main()
