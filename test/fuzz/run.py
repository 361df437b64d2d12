"""Gives each fuzz target its first inputs, and runs it. `tools/dev fuzz` builds them first."""

import argparse
import io
import multiprocessing.pool
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

TESTS = Path(__file__).parents[1]
TRACES = [
    "split(i, 4) split(j, 8) split(k, 1) reorder([j.o, k.o, i.i, j.i, k.i]) compute_at(%y, j.o) "
    "tensorize(%t) prefetch(%b, j.o) prefetch_epilogue(%y, k.o) parallel(i.o)",
    "pad(%t, [4, 8, 2]) cache_read(%t, 0, shared) cache_write(%y) "
    "set_scope(%t, shared) bind(q, thread, 1)",
    "rfactor(%t, 8) transform_layout(%t.partial, [2, 0, 1]) fuse([p, q]) "
    "compute_inline(%y) unroll(i1#1)",
    "split(k, 4) stage_tiles(%t, 1, k.o) pipeline(k.o) vectorize(q) store_tile_at(%t, p)",
]


def ir_texts(keyword):
    """The parts of the lit tests, which are cut where split-file would cut them."""
    for path in sorted(TESTS.rglob("*.wir")):
        for part in re.split(r"^//--- .*$", path.read_text(), flags=re.M):
            text = re.sub(r"^\s*//.*\n", "", part, flags=re.M)
            if text.lstrip().startswith(keyword):
                yield text.encode()


def array_files():
    for array in (np.arange(6.0).reshape(2, 3).T, np.ones(3, ">i2"), np.array(True)):
        for save in (np.save, np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, array)
            yield file.getvalue()


def models():
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        if path.stat().st_size < 3000:
            yield path.read_bytes()


SEEDS = {
    "graph": lambda: ir_texts("func"),
    "loops": lambda: ir_texts("kernel"),
    "trace": lambda: (f"schedule @product {{ {steps} }}".encode() for steps in TRACES),
    "artifact": lambda: (path.read_bytes() for path in TESTS.glob("runtime/samples/*.weft")),
    "arrays": array_files,
    "onnx": models,
}


def fuzz(arguments, target):
    """Says whether the target came through. What it learnt stays in the corpus for next time."""
    corpus = arguments.folder / target
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed{index}").write_bytes(seed)
    command = [arguments.program, f"--target={target}", corpus, "-timeout=20", "-rss_limit_mb=4096"]
    command += [f"-max_total_time={arguments.seconds}", f"-artifact_prefix={corpus}-"]
    log = corpus.with_suffix(".log")
    with log.open("w") as stream:
        status = subprocess.run(command, stderr=stream).returncode
    last_line = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}:", last_line if status == 0 else f"failed; see {log}")
    return status == 0


def main():
    parser = argparse.ArgumentParser(prog="tools/dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(SEEDS), help=", ".join(SEEDS))
    parser.add_argument("--seconds", type=int, default=900, help="for each target")
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, required=True, help="for corpora, logs and failures")
    arguments = parser.parse_args()
    with multiprocessing.pool.ThreadPool() as pool:
        results = pool.map(lambda target: fuzz(arguments, target), arguments.targets, 1)
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
