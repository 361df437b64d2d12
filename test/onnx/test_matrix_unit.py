"""The formats of matrix units: cooperative matrices, and AMX, which is emulated where it is not."""

import numpy as np
import pytest
from harness import MATRIX_UNIT, Weft, assert_close, make_model, random, reference, relative_error

ATTENTION = """k = Transpose<perm=[0, 2, 1]>(x) s = MatMul(q, k) p = Softmax(s) y = MatMul(p, x)"""


FAST = ["--precision", "fast"]


def check(weft, body, inputs, weights, symbols=None):
    model = make_model(body, inputs, weights, symbols=symbols)
    expected = reference(model, inputs)
    assert_close(weft.run(model, inputs), expected, 3e-5)
    rounded = weft.run(model, inputs, *FAST)
    assert relative_error(rounded["y"], expected["y"]) < 1e-2
    if "vulkan" in weft.options:
        assert "cooperativeMatrix" in weft.call("inspect", "model.onnx", *weft.options, *FAST)


@pytest.mark.parametrize(
    "m, k, n", [(16, 64, 32), (77, 100, 45), (530, 70, 40), (900, 260, 1100), (40, 1024, 64)]
)
@pytest.mark.parametrize("symbols", [None, {"x": ["m", None]}])
def test_products(with_tiles, m, k, n, symbols):
    weights = {"w": random(k, n), "b": random(n)}
    check(with_tiles, "s = Gemm(x, w, b) y = Relu(s)", {"x": random(m, k)}, weights, symbols)


@pytest.mark.parametrize(
    "kernel, attributes",
    [
        ((40, 3, 3), "pads=[1, 1, 1, 1]"),
        ((40, 3, 3), "pads=[1, 0, 2, 1], strides=[2, 2]"),
        ((40, 3, 2), "dilations=[2, 3], strides=[1, 2]"),
        ((40, 1, 5), "pads=[0, 2, 0, 2]"),
        ((40, 2, 2), "strides=[2, 2]"),
    ],
)
@pytest.mark.parametrize("symbols", [None, {"x": ["n", 30, 13, 15]}])
def test_convolutions(with_tiles, kernel, attributes, symbols):
    weights = {"v": random(40, 30, 1, 1), "w": random(48, *kernel), "b": random(48)}
    body = f"h = Conv(x, v) r = Relu(h) y = Conv<{attributes}>(r, w, b)"
    check(with_tiles, body, {"x": random(2, 30, 13, 15)}, weights, symbols)


@pytest.mark.parametrize("symbols", [None, {"q": [3, "s", 64], "x": [3, "t", 64]}])
def test_attention(with_tiles, symbols):
    inputs = {"q": random(3, 77, 64) / 8, "x": random(3, 90, 64)}
    check(with_tiles, ATTENTION, inputs, {}, symbols)


@pytest.mark.parametrize("body", ["y = MatMul(x, w)", "y = Conv<pads=[1, 1, 1, 1]>(x, k)"])
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 3.4e38, 1e30, 1e-30])
def test_extreme_values_give_what_exact_gives(on_every_unit, body, value):
    x = random(1, 64, 16, 64)
    if abs(value) <= 1e30:
        x *= np.float32(value)
    else:
        x[0, 3, 5, 7] = x[0, 9, 12, 40] = value
    weights = {"w": random(64, 64) / 16, "k": random(64, 64, 3, 3) / 16}
    weights["w"][7, 1] = weights["k"][1, 3] = 0
    model = make_model(body, {"x": x}, weights)
    exact = on_every_unit.run(model, {"x": x}, "--precision", "exact")
    assert_close(on_every_unit.run(model, {"x": x}), exact, 3e-5)


@pytest.mark.parametrize("rows", [1, 17, 300])
def test_float16_products_lose_nothing(on_device, rows):
    inputs = {"a": random(2, rows, 200).astype(np.float16), "b": random(200, 72).astype(np.float16)}
    exact = (inputs["a"].astype(np.float64) @ inputs["b"]).astype(np.float16)
    assert_close(on_device.run(make_model("y = MatMul(a, b)", inputs), inputs), {"y": exact}, 1e-4)


@pytest.mark.parametrize("size, pads", [((1, 64, 16, 16), 1), ((3, 50, 19, 22), 0)])
def test_winograd(weft, size, pads):
    inputs = {"x": random(*size)}
    body = f"s = Conv<pads={[pads] * 4}>(x, w, b) y = Relu(s)"
    model = make_model(body, inputs, {"w": random(45, size[1], 3, 3), "b": random(45)})
    actual = weft.run(model, inputs, "--cpu", "x86-64", "--dump-ir", "ir")
    assert ".products" in next(weft.folder.glob("ir/graph.*.use_winograd.wir")).read_text()
    assert_close(actual, reference(model, inputs))


@pytest.mark.parametrize(
    "rows, keys, width, symbols",
    [(77, 100, 72, None), (70, 65, 64, {"q": ["n", "s", 64], "x": ["n", 65, 64]})],
)
def test_masked_attention_is_one_kernel(with_tiles, rows, keys, width, symbols):
    body = """k = Transpose<perm=[0, 2, 1]>(x) s = MatMul(q, k) t = Add(s, mask) p = Softmax(t)
              n = IsNaN(p) w = Where(n, zero, p) v = MatMul(w, x) y = Relu(v)"""
    inputs = {"q": random(7, rows, width) / 8, "x": random(7, keys, width), "mask": random(keys)}
    inputs["mask"][::3] = -np.inf
    check(with_tiles, body, inputs, {"zero": np.float32(0)}, symbols)
    report = with_tiles.call("inspect", "model.onnx", *with_tiles.options, *FAST)
    assert "kernel  contract" not in report


def test_a_deep_product_after_a_wide_one(tmp_path):
    weights = {"v": random(64, 2048) / 8, "b": random(2048), "w": random(2048, 64)}
    body = "h = Gemm(x, v, b) r = Relu(h) p = MatMul(r, w) y = Add(p, x)"
    check(Weft(tmp_path, MATRIX_UNIT), body, {"x": random(150, 64)}, weights)


@pytest.mark.parametrize("keys, width", [(64, 64), (77, 80), (160, 128), (197, 64), (256, 64)])
@pytest.mark.parametrize("heads", [2, 96])
@pytest.mark.parametrize("precision", ["high", "fast"])
def test_attention_fits_the_shared_memory_of_tensor_cores(weft, keys, width, heads, precision):
    inputs = {name: np.zeros((heads, keys, width), np.float32) for name in "qx"}
    options = ["--target", "vulkan", "--gpu", "vulkan-nvidia", "--precision", precision]
    report = weft.call("inspect", weft.save(make_model(ATTENTION, inputs)), *options)
    assert "cooperativeMatrix" in report
    assert "kernel  contract" not in report or precision == "high" or width > 64
