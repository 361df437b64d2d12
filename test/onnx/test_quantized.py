"""Quantised operators at sizes that reach the integer and weight-only kernels."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import assert_close, make_model, random, reference
from onnx.reference import ReferenceEvaluator


def integers(kind, *shape):
    limits = ml_dtypes.iinfo(kind)
    generator = np.random.default_rng(shape)
    return generator.integers(limits.min, limits.max + 1, shape).astype(kind)


def scales(*shape):
    return np.abs(random(*shape)) / 50 + np.float32(0.001)


def check(weft, body, inputs, weights, tolerance=1e-5):
    """Against ONNX's evaluator, because ONNX Runtime's byte products saturate on AVX2."""
    model = make_model(body, inputs, weights)
    expected = ReferenceEvaluator(model).run(None, inputs)[0]
    assert_close(weft.run(model, inputs), {"y": expected}, tolerance)
    return weft.compile(model).stat().st_size


@pytest.mark.parametrize("m, k, n", [(1, 64, 48), (70, 131, 37), (64, 128, 64), (600, 70, 40)])
@pytest.mark.parametrize("left, right", [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_integer_products_are_exact(on_every_unit, m, k, n, left, right):
    weights = {"b": integers(right, k, n), "za": left(7), "zb": integers(right, n)}
    body = "y = MatMulInteger(a, b, za, zb)"
    check(on_every_unit, body, {"a": integers(left, m, k)}, weights)


def test_integer_products_of_two_inputs(on_every_unit):
    inputs = {"a": integers(np.uint8, 2, 70, 64), "b": integers(np.uint8, 2, 64, 45)}
    inputs |= {"za": np.array(3, np.uint8), "zb": np.array(200, np.uint8)}
    check(on_every_unit, "y = MatMulInteger(a, b, za, zb)", inputs, {})


@pytest.mark.parametrize(
    "channels, kernel, stride, group", [(3, 7, 2, 1), (40, 3, 1, 1), (64, 3, 2, 2), (40, 3, 1, 40)]
)
def test_a_dequantised_convolution_pads_with_its_zero_point(
    on_every_unit, channels, kernel, stride, group
):
    weights = {"w": integers(np.int8, 80, channels // group, kernel, kernel), "sw": scales(80)}
    weights |= {"sx": np.float32(0.02), "zx": np.uint8(99), "bias": random(80)}
    body = f"""a = DequantizeLinear(x, sx, zx) b = DequantizeLinear<axis=0>(w, sw)
        y = Conv<pads=[1, 1, 1, 1], strides=[{stride}, {stride}], group={group}>(a, b, bias)"""
    check(on_every_unit, body, {"x": integers(np.uint8, 2, channels, 13, 15)}, weights)


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("kind, bits", [(np.int8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)])
@pytest.mark.parametrize("blocks", [False, True])
def test_compressed_weights_stay_small(on_device, rows, kind, bits, blocks):
    k, n = 1024, 1001
    sides = (k // 128, n) if blocks else (n,)
    weights = {"w": integers(kind, k, n), "s": scales(*sides), "z": integers(kind, *sides)}
    attributes = "axis=0, block_size=128" if blocks else "axis=1"
    body = f"b = DequantizeLinear<{attributes}>(w, s, z) y = MatMul(x, b)"
    size = check(on_device, body, {"x": random(rows, k)}, weights)
    assert size < k * n * bits / 8 + 200_000


def test_half_precision_weights_stay_small(on_target):
    weights = {"w": random(1024, 500).astype(np.float16)}
    size = check(on_target, "b = Cast<to=1>(w) y = MatMul(x, b)", {"x": random(33, 1024)}, weights)
    assert size < weights["w"].nbytes + 200_000


def test_nibbles_are_not_taken_for_bytes(weft):
    weights = {"w": integers(ml_dtypes.int4, 6)}
    model = make_model(
        "a = Cast<to=1>(w) b = CastLike(x, w) y = Cast<to=1>(b)", {"x": random(6)}, weights
    )
    assert "4-bit" in weft.refusal("compile", weft.save(model), "-o", "model.weft")


def test_quantising_to_nibbles_saturates(on_target):
    weights = {"s": np.float32(0.1), "z": np.array(1, ml_dtypes.int4)}
    body = "q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)"
    check(on_target, body, {"x": random(40)}, weights)


def microsoft(body, inputs, weights):
    model = make_model(body, inputs, weights)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


@pytest.mark.parametrize("zeros", ["", ", z"])
def test_one_n_bit_artifact_serves_any_number_of_rows(on_target, zeros):
    weights = {"w": integers(np.uint8, 300, 5, 64), "s": scales(300, 5)}
    weights["z"] = integers(np.uint8, 300, 3)
    body = f"y = com.microsoft.MatMulNBits<K=576, N=300, bits=4, block_size=128>(x, w, s{zeros})"
    model = microsoft(body, {"x": random(1, 576)}, weights)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    artifact = on_target.compile(model)
    for rows in [1, 2, 41]:
        inputs = {"x": random(rows, 576)}
        assert_close(on_target.run(artifact, inputs), reference(model, inputs))


@pytest.mark.parametrize(
    "call",
    [
        "QLinearAdd(x, s, z, x, t, z, t, z)",
        "QLinearMul(x, s, z, x, s, z, t, z)",
        "QLinearSigmoid(x, s, z, s, z)",
        "QLinearLeakyRelu<alpha=0.3>(x, s, z, t, z)",
        "QLinearGlobalAveragePool<channels_last=0>(x, s, z, s, z)",
        "QLinearConcat<axis=1>(t, z, x, s, z, x, t, z)",
        "QGemm<transB=1>(flat, s, z, w, ws, wz, bias)",
        "GatherBlockQuantized<bits=4, block_size=16>(flat, rows, blocks)",
    ],
)
def test_onnx_runtimes_own_operators(on_target, call):
    weights = {"s": np.float32(0.0217), "t": np.float32(0.0531), "z": np.uint8(101)}
    weights |= {"w": integers(np.int8, 6, 40) // 2, "ws": scales(6), "wz": np.zeros(6, np.int8)}
    weights |= {"bias": np.arange(6, dtype=np.int32), "rows": [1, -2], "blocks": scales(2, 5)}
    inputs = {"x": integers(np.uint8, 2, 2, 4, 5)}
    model = microsoft(f"flat = Flatten(x) y = com.microsoft.{call}", inputs, weights)
    assert_close(on_target.run(model, inputs), reference(model, inputs))


def test_quantising_rounds_the_exact_quotient(on_every_unit):
    scale = np.float32(0.0217)
    ties = (np.arange(-140, 140, dtype=np.float32) + np.float32(0.5)) * scale
    x = np.concatenate([ties, np.nextafter(ties, 9), np.nextafter(ties, -9), [np.inf, -3e38]])
    inputs = {"x": x.astype(np.float32)}
    model = make_model("y = QuantizeLinear(x, s, z)", inputs, {"s": scale, "z": np.uint8(128)})
    expected = np.clip(np.rint(inputs["x"].clip(-9, 9) / scale) + 128, 0, 255).astype(np.uint8)
    assert_close(on_every_unit.run(model, inputs), {"y": expected})
