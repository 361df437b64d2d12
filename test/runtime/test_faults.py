"""Inputs that would trap, or reach other memory."""

import numpy as np
import pytest
from harness import make_model, random

FAR = [5, -6, 2**32 + 1, -(2**63)]


@pytest.mark.parametrize(
    "body, shape",
    [
        ("y = Gather(t, i)", (2,)),
        ("y = GatherElements(t, i)", (2, 1)),
        ("y = GatherND(t, i)", (2, 1)),
        ("u = Cast<to=1>(i) y = ScatterElements(t, i, u)", (2, 1)),
        ("u = Gather(t, two) y = ScatterND(t, i, u)", (2, 1)),
        ("g = Gather(t, i) m = Transpose(t) y = MatMul(g, m)", (2,)),
    ],
)
def test_an_index_out_of_range_is_an_error(on_target, body, shape):
    inputs = {"t": random(5, 64), "i": np.ones(shape, np.int64)}
    artifact = on_target.compile(make_model(body, inputs, {"two": [0, 1]}))
    for index in FAR:
        inputs["i"].flat[1] = index
        message = on_target.refusal("run", artifact, "--input", on_target.save_arrays(inputs))
        assert "an index is out of range" in message


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_integer_division_never_traps(on_target, dtype):
    limits = np.iinfo(dtype)
    inputs = {
        "a": np.array([7, limits.min, 0, 7] * 9, dtype),
        "b": np.array([0, -1, 0, 2] * 9).astype(dtype),
    }
    model = make_model("q = Div(a, b) r = Mod(a, b) f = Mod<fmod=1>(a, b)", inputs, outputs="qrf")
    outputs = on_target.run(model, inputs)
    assert [outputs[name][3::4].tolist() for name in "qrf"] == [[3] * 9, [1] * 9, [1] * 9]
