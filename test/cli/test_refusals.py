"""Bad input gets exit status 1 and a message that names the cause."""

import numpy as np
import pytest
from harness import make_model, random

INPUTS = {"x": random(2, 40)}
MODEL = make_model("y = MatMul(x, w)", INPUTS, {"w": random(40, 3)}, symbols={"x": ["n", 40]})


def test_missing_model(weft):
    assert "'absent.onnx': No such file" in weft.refusal("run", "absent.onnx")


@pytest.mark.parametrize("kept", [0, 1, 100, -20])
def test_truncated_model(weft, kept):
    (weft.folder / "cut.onnx").write_bytes(MODEL.SerializeToString()[:kept])
    assert ("truncated" if kept else "empty") in weft.refusal("compile", "cut.onnx", "-o", "m.weft")
    assert not (weft.folder / "m.weft").exists()


def test_all_unsupported_operators_are_listed(weft):
    model = make_model("a = StringSplit(x) b = org.example.Own(a) y = StringSplit(b)", INPUTS)
    message = weft.refusal("inspect", weft.save(model))
    assert "StringSplit (node 'a' and 1 more)" in message
    assert "org.example.Own (node 'b')" in message


@pytest.mark.parametrize("program", ["weft", "weft-run"])
@pytest.mark.parametrize(
    "inputs, cause",
    [
        ({"z": INPUTS["x"]}, "no input 'z'; it takes 'x' f32[n, 40]"),
        ({}, "input 'x' is missing"),
        ({"x": np.zeros((2, 40))}, "'x' must be f32[n, 40], and is f64[2, 40]"),
        ({"x": random(2, 41)}, "'x' must be f32[n, 40], and is f32[2, 41]"),
        ({"x": random(40)}, "'x' must be f32[n, 40], and is f32[40]"),
    ],
)
def test_wrong_input(weft, program, inputs, cause):
    arguments = ["run", weft.compile(MODEL), "--input", weft.save_arrays(inputs)]
    assert cause in weft.refusal(*arguments, program=program)


@pytest.mark.parametrize(
    "attributes, bias, cause",
    [("strides=[0,1]", 5, "'strides' must be"), ("group=1", 4, "the bias must have shape [5]")],
)
def test_bad_convolution(on_target, attributes, bias, cause):
    weights = {"w": random(5, 3, 3, 3), "b": random(bias)}
    model = make_model(f"y = Conv<{attributes}>(x, w, b)", {"x": random(1, 3, 8, 8)}, weights)
    assert cause in on_target.refusal("inspect", on_target.save(model), *on_target.options)


def test_shapes_that_contradict_each_other(weft):
    inputs = {"a": random(3), "b": random(4)}
    artifact = weft.compile(make_model("y = Add(a, b)", inputs, symbols={"a": "m", "b": "n"}))
    assert "do not broadcast" in weft.refusal("run", artifact, "--input", weft.save_arrays(inputs))


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda data: data[:-10], "truncated"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data[:8] + b"\x63" + data[9:], "format version 99"),
    ],
)
def test_damaged_artifact(weft, damage, cause):
    artifact = weft.compile(MODEL)
    artifact.write_bytes(damage(artifact.read_bytes()))
    assert cause in weft.refusal("bench", artifact, program="weft-run")


def test_a_failed_compile_keeps_the_old_artifact(weft):
    artifact = weft.compile(MODEL)
    before = artifact.read_bytes()
    weft.refusal("compile", weft.save(make_model("y = StringSplit(x)", INPUTS)), "-o", artifact)
    assert artifact.read_bytes() == before


def test_wrong_usage_has_status_2(weft):
    assert "--precision" in weft.call("run", "m.onnx", "--precision", "sloppy", status=2)
