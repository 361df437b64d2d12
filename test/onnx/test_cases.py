"""Small graphs of kinds that other engines have got wrong, with answers from the specification."""

import json
from pathlib import Path

import numpy as np
import pytest

CASES = Path(__file__).parent / "cases"


def arrays(entries):
    return {
        name: np.array(entry["data"], object).astype(entry["dtype"]).reshape(entry["shape"])
        for name, entry in entries.items()
    }


@pytest.mark.parametrize("as_constants", [False, True])
@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.json")))
def test_case(on_target, name, as_constants):
    model = CASES / f"{name}.onnxtxt"
    case = json.loads((CASES / f"{name}.json").read_text())
    inputs, options = arrays(case["inputs"]), []
    for key in list(inputs) if as_constants else []:
        np.save(on_target.folder / key, inputs.pop(key))
        options += ["--bind", f"{key}={key}.npy"]
    actual = on_target.run(model, inputs, *options)
    for key, expected in arrays(case["outputs"]).items():
        tolerance = 1e-4 if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual[key], expected, tolerance, tolerance, strict=True)
