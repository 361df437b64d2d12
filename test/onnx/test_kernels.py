"""Each kind of kernel at awkward sizes, against ONNX Runtime."""

import numpy as np
import pytest
from harness import assert_close, make_model, random, reference


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    "left, right",
    [
        ((1, 1), (1, 1)),
        ((1, 300), (300, 1001)),
        ((77, 130), (130, 67)),
        ((2, 3, 19, 33), (33, 50)),
        ((2, 1, 19, 33), (3, 33, 21)),
        ((40,), (40, 9)),
        ((9, 40), (40,)),
        ((40,), (40,)),
        ((50, 7000), (7000, 40)),
        ((0, 5), (5, 4)),
    ],
)
def test_matmul(on_target, left, right, constant):
    a, b = {"a": random(*left)}, {"b": random(*right, seed=1)}
    on_target.check("y = MatMul(a, b)", *((a, b) if constant else (a | b,)))


@pytest.mark.parametrize("transposes", ["transA=1", "transB=1", "transA=1, transB=1"])
def test_gemm(on_target, transposes):
    body = f"y = Gemm<{transposes}, alpha=0.5, beta=2.0>(a, b, c)"
    on_target.check(body, {"a": random(37, 37)}, {"b": random(37, 37, seed=1), "c": random(37)})


@pytest.mark.parametrize(
    "x, w, attributes",
    [
        ((1, 3, 33, 35), (20, 3, 7, 7), "strides=[2,2], pads=[3,3,3,3]"),
        ((2, 24, 14, 15), (40, 24, 3, 3), "pads=[1,1,1,1]"),
        ((2, 24, 14, 15), (40, 24, 1, 1), "strides=[2,2]"),
        ((1, 3, 11, 12), (5, 3, 3, 2), "strides=[2,1], pads=[0,3,0,3], dilations=[1,2]"),
        ((1, 7, 13, 13), (7, 1, 3, 3), "group=7, pads=[1,1,1,1]"),
        ((2, 48, 17, 9), (48, 1, 5, 5), "group=48, pads=[2,2,2,2], strides=[2,2]"),
        ((1, 6, 9, 9), (12, 1, 3, 3), "group=6"),
        ((1, 8, 9, 9), (6, 4, 3, 3), 'group=2, auto_pad="SAME_UPPER"'),
        ((1, 10, 101), (17, 10, 3), "pads=[1,1]"),
        ((1, 4, 5, 6, 7), (9, 4, 2, 3, 2), "pads=[0,1,1,0,1,1]"),
        ((1, 3, 32, 32), (48, 3, 16, 16), "strides=[16,16]"),
    ],
)
@pytest.mark.parametrize("bias", ["", ", b"])
def test_convolution(on_target, x, w, attributes, bias):
    body = f"c = Conv<{attributes}>(x, w{bias}) y = Clip(c, , most)"
    weights = {"w": random(*w), "b": random(w[0]), "most": np.float32(2)}
    on_target.check(body, {"x": random(*x)}, weights)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_pooling(on_target, operator):
    body = f"""c = Conv(x, w)
               y = {operator}<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(c)"""
    on_target.check(body, {"x": random(2, 5, 21, 22)}, {"w": random(19, 5, 1, 1)})


@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2], [1, 2], [0, 1, 2]])
@pytest.mark.parametrize("operator", ["ReduceSumSquare", "ReduceMax"])
def test_reduction(on_target, operator, axes):
    on_target.check(f"y = {operator}(x, axes)", {"x": random(9, 35, 301)}, {"axes": axes})


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (70, 1000), (2, 33, 77)])
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(on_target, shape, axis):
    on_target.check(f"y = Softmax<axis={axis}>(x)", {"x": random(*shape) * 20})


def test_batch_normalization_with_residual(on_target):
    body = """c = Conv<pads=[1,1,1,1]>(x, w)
              n = BatchNormalization(c, scale, bias, mean, variance)
              s = Add(n, x)
              y = Relu(s)"""
    names = ["scale", "bias", "mean", "variance"]
    weights = {name: np.abs(random(18, seed=seed)) for seed, name in enumerate(names)}
    on_target.check(body, {"x": random(2, 18, 9, 9)}, weights | {"w": random(18, 18, 3, 3)})


def test_transposes_slices_and_joins(on_target):
    body = """t = Transpose<perm=[2,0,1]>(x)
              a, b = Split<num_outputs=2, axis=0>(t)
              e = Exp(a)
              y = Concat<axis=0>(b, e, t)"""
    on_target.check(body, {"x": random(21, 34, 45)})


@pytest.mark.parametrize("operator", ["Tanh", "Gelu", "Sigmoid", "Erf", "Exp", "Softplus"])
def test_math_far_from_zero(on_target, operator):
    x = np.concatenate([[-100, 100, -1e30, 0, np.nan], np.linspace(-20, 20, 801)], dtype="f")
    model = make_model(f"y = {operator}(x)", {"x": x})
    actual, expected = on_target.run(model, {"x": x})["y"], reference(model, {"x": x})["y"]
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=1e-6)


def test_power_of_a_negative_number(on_target):
    inputs = {"a": np.float32([-2, -2, -2, 0, 3]), "b": np.float32([3, 2, 0.5, 0, -1.5])}
    actual = on_target.run(make_model("y = Pow(a, b)", inputs), inputs)["y"]
    np.testing.assert_allclose(actual, [-8, 4, np.nan, 1, 3**-1.5], rtol=1e-6)


ENCODER = """
    e = Gather(table, ids)
    x = LayerNormalization(e, gain, shift)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0,2,1,3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0,2,3,1]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm=[0,2,1,3]>(v1)
    scores = MatMul(q, k)
    m = Cast<to=9>(mask)  wide = Unsqueeze(m, middle)  masked = Where(wide, scores, lowest)
    p = Softmax(masked)
    c0 = MatMul(p, v)  c1 = Transpose<perm=[0,2,1,3]>(c0)  c = Reshape(c1, merged)
    o = MatMul(c, wo)  g = Gelu(o)  r = Add(g, x)
    y = LayerNormalization(r, gain, shift)"""


def test_one_artifact_serves_every_batch_and_length(on_target):
    def inputs(batch, length):
        ids = np.arange(batch * length).reshape(batch, length) * 7 % 50
        return {"ids": ids, "mask": (ids % 5 != 1).astype(np.int64)}

    weights = {f"w{name}": random(96, 96, seed=seed) / 10 for seed, name in enumerate("qkvo")}
    weights |= {"table": random(50, 96), "gain": random(96), "shift": random(96, seed=1)}
    weights |= {"heads": [0, 0, 4, 24], "merged": [0, 0, 96], "middle": [1, 2]}
    weights["lowest"] = np.float32(-1e30)
    symbols = {"ids": ["batch", "length"], "mask": ["batch", "length"]}
    model = make_model(ENCODER, inputs(1, 1), weights, symbols=symbols)
    artifact = on_target.compile(model, "--precision", "exact")
    for size in [(1, 1), (1, 7), (3, 16), (2, 77), (8, 33), (1, 300)]:
        actual = on_target.run(artifact, inputs(*size), program="weft-run")
        assert_close(actual, reference(model, inputs(*size)))


def test_one_artifact_serves_every_image_size(on_target):
    body = """a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)  r = Relu(a)
              d = Conv<pads=[1,1,1,1], group=20>(r, depthwise)  p = Conv(d, pointwise)
              y = GlobalAveragePool(p)"""
    weights = {"w": random(20, 3, 3, 3), "depthwise": random(20, 1, 3, 3)}
    weights["pointwise"] = random(9, 20, 1, 1)
    model = make_model(body, {"x": random(1)}, weights, symbols={"x": ["n", 3, "h", "w"]})
    artifact = on_target.compile(model, "--precision", "exact")
    for shape in [(1, 3, 1, 1), (2, 3, 17, 30), (1, 3, 64, 5)]:
        inputs = {"x": random(*shape)}
        assert_close(on_target.run(artifact, inputs), reference(model, inputs))


def test_default_precision_keeps_range_and_infinities(on_target):
    a = random(40, 128)
    a[1, 3], a[2, 5], a[3], a[4] = np.inf, np.nan, a[3] * 1e30, a[4] * 1e-30
    model = make_model("y = MatMul(a, b)", {"a": a}, {"b": random(128, 70)})
    actual, expected = on_target.run(model, {"a": a})["y"], reference(model, {"a": a})["y"]
    for row in range(len(a)):
        assert_close({"y": actual[row]}, {"y": expected[row]}, 1e-4)
