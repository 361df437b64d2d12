"""ONNX's own node tests: those of the default domain, on plain tensors, that are not random."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

DATA = Path(onnx.__file__).parent / "backend/test/data/node"
REFUSED = dict(
    line.split(maxsplit=1)
    for line in (Path(__file__).parent / "refused.txt").read_text().splitlines()
    if not line.startswith("#")
)


# What a GPU leaves to the host: sequential work, and functions that Vulkan has no accurate form of.
ON_HOST = re.compile(
    "top_k|unique|nonzero|nonmaxsuppression|compress|scatter|maxunpool|det_|dft|stft"
    "|mod_.*float|log_sum_exp|flexattention_double|pow_types_int.._float"
)


def is_plain(value):
    kind = value.type.tensor_type.elem_type
    return kind in range(1, 14) and kind != onnx.TensorProto.STRING


def in_scope(folder):
    graph = onnx.load(folder / "model.onnx").graph
    random = "training" in folder.name or "bernoulli" in folder.name
    standard = all(node.domain == "" for node in graph.node)
    return standard and not random and all(map(is_plain, [*graph.input, *graph.output]))


def exact_inverse_dft(name):
    """The stored answer has float32 rounding noise of 2e-7 where the transform is exactly zero."""
    x = onnx.numpy_helper.to_array(onnx.load_tensor(DATA / name / "test_data_set_0/input_0.pb"))
    y = np.fft.ifft(x.astype(np.float64).view(np.complex128), axis=1)
    return np.ascontiguousarray(y).view(np.float64).astype(np.float32)


def cases():
    names = [folder.name for folder in sorted(DATA.iterdir()) if in_scope(folder)]
    for index, name in enumerate(names):
        yield pytest.param(name, marks=[pytest.mark.full] if index % 6 else [])


CASES = list(cases())


def test_nearly_all_pass_and_most_wholly_on_a_gpu():
    passing = [case.values[0] for case in CASES if case.values[0] not in REFUSED]
    assert len(passing) >= 0.98 * len(CASES)
    assert sum(not ON_HOST.search(name) for name in passing) >= 0.9 * len(passing)


@pytest.mark.parametrize("name", CASES)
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
    assert not on_target.notes or ON_HOST.search(name) or "--gpu" in on_target.options
    actual = np.load(on_target.folder / "outputs.npz")
    for index, value in enumerate(graph.output):
        tensor = onnx.load_tensor(DATA / name / f"test_data_set_0/output_{index}.pb")
        expected = onnx.numpy_helper.to_array(tensor)
        if name.startswith("test_dft_inverse"):
            expected = exact_inverse_dft(name)
        # The tolerances of ONNX's own runner.
        np.testing.assert_allclose(actual[value.name], expected, 1e-3, 1e-7, strict=True)
