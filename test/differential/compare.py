"""Compares ONNX Runtime, Weft's interpreter and every target of this machine on random graphs.

PYTHONPATH=test python -m differential.compare --graphs 20000 --failures FOLDER
"""

import argparse
import copy
import functools
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from differential.graphs import make_model
from differential.operators import generate
from harness import UNITS, Weft, assert_close

ENGINES = {"interpreter": ["--interpret"]} | UNITS
# Graphs share a model file, since starting a process costs more than compiling a small one.
BATCH = 10
TOLERANCE = 1e-4


def joined(graphs):
    def of_all(part):
        return {name: item for graph in graphs for name, item in getattr(graph, part).items()}

    nodes = [node for graph in graphs for node in graph.nodes]
    outputs = {name: graph.values[name] for graph in graphs for name in graph.outputs}
    inputs = of_all("inputs")
    return make_model(nodes, inputs, of_all("weights"), outputs, of_all("shapes")), inputs, outputs


def fault_of(graphs, engine):
    """What goes wrong, or None."""
    model, inputs, outputs = joined(graphs)
    with tempfile.TemporaryDirectory() as folder:
        try:
            actual = Weft(Path(folder), ENGINES[engine]).run(model, inputs)
            for name, value in outputs.items():
                assert_close(
                    {name: actual[name]}, {name: value.array}, 0 if value.is_exact else TOLERANCE
                )
        except AssertionError as error:
            return str(error).strip() or "it failed and said nothing"
    return None


def part_of(graph, outputs, given=()):
    """The nodes behind `outputs`, with the results in `given` made inputs."""
    part = copy.copy(graph)
    part.outputs, part.nodes = list(outputs), []
    needed = set(outputs)
    for node in reversed(graph.nodes):
        if needed.intersection(node.output).difference(given):
            part.nodes.insert(0, node)
            needed.update(node.input)
    made = {name for node in part.nodes for name in node.output}
    part.weights = {name: array for name, array in graph.weights.items() if name in needed}
    part.inputs = {n: graph.values[n].array for n in sorted(needed - made - {"", *part.weights})}
    return part


def simpler_than(graph):
    made = [name for node in graph.nodes for name in node.output]
    for name in made:
        yield part_of(graph, [name])
    for name in made:
        yield part_of(
            graph, [other for other in graph.outputs if other != name] or graph.outputs, [name]
        )
    for name in graph.inputs:
        pinned = copy.copy(graph)
        pinned.shapes = {other: shape for other, shape in graph.shapes.items() if other != name}
        yield pinned


def shrink(graph, engine):
    def size(g):
        return len(g.nodes), len(g.outputs), len(g.shapes)

    while True:
        smaller = (g for g in simpler_than(graph) if g.nodes and size(g) < size(graph))
        found = next((g for g in smaller if fault_of([g], engine)), None)
        if found is None:
            return graph
        graph = found


def concerns(graph, engine):
    """The units that only multiply would repeat another engine's code on most graphs."""
    if engine == "vnni":
        return any(node.op_type == "DequantizeLinear" for node in graph.nodes)
    if engine == "tiles":
        products = [node for node in graph.nodes if node.op_type in ("MatMul", "Gemm", "Conv")]
        return any(graph.values[node.input[1]].array.size >= 64 * 32 for node in products)
    return True


def check_batch(seeds, engines=ENGINES):
    """For each graph that fails: its name, the fault, and its smallest form as text with arrays."""
    graphs = {seed: generate(seed) for seed in seeds}
    failures = []
    for engine in engines:
        chosen = {seed: graph for seed, graph in graphs.items() if concerns(graph, engine)}
        together = fault_of(chosen.values(), engine) if chosen else None
        alone = [seed for seed, graph in chosen.items() if together and fault_of([graph], engine)]
        for seed in alone:
            graph = shrink(graphs.pop(seed), engine)
            model, inputs, outputs = joined([graph])
            expected = {name: value.array for name, value in outputs.items()}
            text = onnx.printer.to_text(model)
            failures.append((f"{seed}-{engine}", fault_of([graph], engine), text, inputs, expected))
        if together and not alone:
            model, inputs, _ = joined(chosen.values())
            failures.append(
                (f"{seeds[0]}-batch-{engine}", together, onnx.printer.to_text(model), inputs, {})
            )
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graphs", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--failures", type=Path, required=True, help="a folder for what fails")
    arguments = parser.parse_args()
    arguments.failures.mkdir(parents=True, exist_ok=True)
    seeds = range(arguments.first, arguments.first + arguments.graphs)
    batches = [seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH)]
    deadline = time.monotonic() + arguments.seconds
    check = functools.partial(check_batch, engines=arguments.engines)
    done = failed = 0
    with multiprocessing.get_context("spawn").Pool(arguments.jobs) as pool:
        for batch, failures in zip(batches, pool.imap(check, batches), strict=True):
            for name, fault, text, inputs, expected in failures:
                (arguments.failures / f"{name}.onnxtxt").write_text(text)
                np.savez(arguments.failures / f"{name}.inputs.npz", **inputs)
                np.savez(arguments.failures / f"{name}.expected.npz", **expected)
                print(f"{name}: {' '.join(str(fault).split())[:300]}", flush=True)
            done, failed = done + len(batch), failed + len(failures)
            if time.monotonic() > deadline:
                break
    print(f"{done} graphs from seed {seeds[0]} on {', '.join(arguments.engines)}: {failed} failed")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
