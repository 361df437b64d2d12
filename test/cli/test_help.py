"""What the command line does for someone at a terminal."""

import os
import pty
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import BIN, ROOT

DIGITS = ROOT / "examples/digits/digits.onnx"


@pytest.mark.parametrize(
    "arguments, status, suggestion",
    [
        (["compil", DIGITS], 2, "compile"),
        (["run", DIGITS, "--precison=exact"], 2, "--precision"),
        (["run", DIGITS, "--input", "Imag=x.npy"], 1, "image"),
        (["inspect", DIGITS, "--dim", "bacth=1"], 1, "batch"),
        (["opt", DIGITS, "--pass", "fuse_kernel"], 1, "fuse_kernels"),
        (["compile", DIGITS, "-o", "m.wir", "--stop-after", "inline-maps"], 1, "inline_maps"),
        (["run", DIGITS, "--frobnicate"], 2, None),
    ],
)
def test_the_nearest_name_is_suggested(weft, arguments, status, suggestion):
    np.save(weft.folder / "x.npy", 0)
    found = re.search(r"did you mean '(.*?)'", weft.call(*arguments, status=status))
    assert (found and found[1]) == suggestion


@pytest.mark.parametrize(
    "program, command",
    [("weft", name) for name in ("compile", "run", "bench", "tune", "inspect", "opt")]
    + [("weft-run", "run"), ("weft-run", "bench")],
)
def test_the_examples_in_the_help_work(weft, program, command):
    shutil.copy(DIGITS, weft.folder / "model.onnx")
    shutil.copy(DIGITS.with_name("three.npz"), weft.folder / "inputs.npz")
    weft.compile(DIGITS)
    examples = weft.call(command, "--help", program=program).partition("EXAMPLES:\n")[2].strip()
    assert examples
    for example in examples.splitlines():
        own, *arguments = example.split()
        arguments += ["--seconds", "0.1"] if command in ("bench", "tune") else []
        assert subprocess.run([BIN / own, *arguments], cwd=weft.folder).returncode == 0, example


def test_a_terminal_is_shown_what_takes_long():
    reader, terminal = pty.openpty()
    command = [BIN / "weft", "bench", DIGITS, "--dim=batch=1", "--threads=1", "--seconds=2.2"]
    subprocess.run(command, stderr=terminal, check=True)
    os.close(terminal)
    assert re.fullmatch(rb"(timing, \d+ s\r)+\x1b\[K", os.read(reader, 1000))
