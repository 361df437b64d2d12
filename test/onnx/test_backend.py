"""ONNX's own node tests, for the operators that Weft takes."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import ROOT

DATA = Path(onnx.__file__).parent / "backend/test/data/node"
SUPPORTED = set(re.findall(r"`(\w+)`", (ROOT / "docs/operators.md").read_text()))
REFUSED = dict(
    line.split(maxsplit=1)
    for line in (Path(__file__).parent / "refused.txt").read_text().splitlines()
    if not line.startswith("#")
)


def is_plain(value):
    kind = value.type.tensor_type.elem_type
    return kind != 0 and onnx.helper.tensor_dtype_to_np_dtype(kind).char in "?bBhHiIlLefd"


def in_scope(folder):
    graph = onnx.load(folder / "model.onnx").graph
    supported = all(node.op_type in SUPPORTED for node in graph.node)
    return supported and all(map(is_plain, [*graph.input, *graph.output]))


def cases():
    names = [folder.name for folder in sorted(DATA.iterdir()) if in_scope(folder)]
    for index, name in enumerate(names):
        yield pytest.param(name, marks=[pytest.mark.full] if index % 6 else [])


@pytest.mark.parametrize("name", list(cases()))
def test_node(on_target, name):
    model = DATA / name / "model.onnx"
    graph = onnx.load(model).graph
    arguments = ["run", model, "--output", "outputs.npz", *on_target.options]
    for index, value in enumerate(graph.input):
        arguments += ["--input", f"{value.name}={DATA / name}/test_data_set_0/input_{index}.pb"]
    if name in REFUSED:
        assert REFUSED[name] in on_target.refusal(*arguments)
        return
    on_target.call(*arguments)
    actual = np.load(on_target.folder / "outputs.npz")
    for index, value in enumerate(graph.output):
        tensor = onnx.load_tensor(DATA / name / f"test_data_set_0/output_{index}.pb")
        expected = onnx.numpy_helper.to_array(tensor)
        # The tolerances of ONNX's own runner.
        np.testing.assert_allclose(actual[value.name], expected, 1e-3, 1e-7, strict=True)
