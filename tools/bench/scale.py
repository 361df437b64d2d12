"""Times the compiler on models of growing size, which should take time and memory in proportion."""

import argparse
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

Nodes = list[onnx.NodeProto]


def layers(count: int) -> Nodes:
    """A deep network: five nodes to a layer, each with its own weights."""
    nodes = []
    for layer in range(count // 5):
        x, p, a, r, n = (f"{name}{layer}" for name in "xparn")
        nodes += [
            helper.make_node("MatMul", [x, f"w{layer}"], [p]),
            helper.make_node("Add", [p, "bias"], [a]),
            helper.make_node("Relu", [a], [r]),
            helper.make_node("LayerNormalization", [r, "bias"], [n]),
            helper.make_node("Add", [n, x], [f"x{layer + 1}"]),
        ]
    return nodes


def chain(count: int) -> Nodes:
    """Elementwise nodes, all of which could fuse."""
    steps = [("Add", ["bias"]), ("Relu", []), ("Mul", ["bias"]), ("Neg", [])]
    return [
        helper.make_node(steps[i % 4][0], [f"x{i}", *steps[i % 4][1]], [f"x{i + 1}"])
        for i in range(count)
    ]


def branches(count: int) -> Nodes:
    """Products side by side, all alive until they are summed."""
    nodes = [helper.make_node("MatMul", ["x0", f"w{i}"], [f"p{i}"]) for i in range(count - 1)]
    return [*nodes, helper.make_node("Sum", [node.output[0] for node in nodes], ["y"])]


SHAPES: list[Callable[[int], Nodes]] = [layers, chain, branches]


def save_model(shape: Callable[[int], Nodes], count: int, path: Path) -> None:
    nodes = shape(count)
    random = np.random.default_rng(0)
    weights: dict[str, Any] = {"bias": random.random(16, np.float32)}
    for node in nodes:
        if node.op_type == "MatMul":
            weights[node.input[1]] = random.random((16, 16), np.float32) - 0.5
    graph = helper.make_graph(
        nodes,
        "scale",
        [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, ["batch", 16])],
        [onnx.ValueInfoProto(name=nodes[-1].output[0])],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def cost(*command: str | Path) -> tuple[float, float]:
    """Seconds of processor time, and peak megabytes."""
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status != 0:
        raise subprocess.CalledProcessError(status, command)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default="build/bin/weft")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10_000, 100_000])
    arguments = parser.parse_args()
    print("| graph |", " | ".join(f"{count:,} nodes" for count in arguments.nodes), "|")
    print("|---" * (len(arguments.nodes) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1) as maker:
        model, artifact = Path(folder, "model.onnx"), Path(folder, "model.weft")
        for shape in SHAPES:
            print("|", shape.__name__, end=" | ")
            for count in arguments.nodes:
                # A child's peak memory starts at its parent's, so another process makes the model.
                maker.apply(save_model, (shape, count, model))
                seconds, megabytes = cost(arguments.weft, "compile", model, "-o", artifact)
                subprocess.check_output(
                    [arguments.weft, "bench", artifact, "--dim=batch=2", "--seconds=0"]
                )
                print(f"{seconds:.2f} s, {megabytes:.0f} MB", end=" | ", flush=True)
            print()


if __name__ == "__main__":
    main()
