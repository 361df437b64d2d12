"""Rules that each add an operator, or a pattern that the compiler fuses, to a random graph."""

import numpy as np
import onnx
from differential.graphs import Graph, Unsuitable, words

FLOAT = (np.float32,)
WHOLE = (np.int32, np.int64, np.int8, np.uint8)
NUMBERS = (np.float32, np.float32, np.float32, np.int32, np.int64)
ANY = (*NUMBERS, np.bool_, np.uint8, np.float16)
UNARY = words("""
    Abs Neg Relu Relu Sigmoid Tanh Exp Erf Sqrt Log Reciprocal Floor Ceil Round Sign Sin Cos
    LeakyRelu Elu Selu Softplus Softsign HardSigmoid HardSwish Gelu IsNaN IsInf Identity
""")
RULES = []


def rule(weight=1):
    def register(function):
        RULES.extend([function] * weight)
        return function

    return register


@rule(4)
def unary(g):
    op = g.choose(*UNARY)
    x = g.operand()
    if op in ("Sqrt", "Log") and g.chance(0.7):
        x = g.node("Abs", x)
    # ONNX Runtime's error in these is small beside 1, and not beside a tiny result.
    if op in ("Sigmoid", "Softplus", "Gelu") and not (np.isfinite(x.array) & (x.array > -2)).any():
        raise Unsuitable
    g.node(op, x)


@rule(5)
def binary(g):
    x = g.operand(dtypes=NUMBERS)
    operands = g.choose(lambda y: (x, y), lambda y: (y, x))(g.broadcast_with(x))
    g.node(g.choose("Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"), *operands)


@rule()
def division(g):
    x = g.operand(dtypes=FLOAT + WHOLE)
    y = g.broadcast_with(x)
    if x.is_float:
        return g.choose(
            lambda: g.node("Div", x, y),
            lambda: g.node("Pow", x, g.constant(g.choose(2, 3, -1, 0.5, 0, 1.5), np.float32)),
        )()
    # The quotient of the lowest integer by -1 overflows.
    if (y.array == 0).any() or (
        (y.array == -1).any() and (x.array == np.iinfo(x.array.dtype).min).any()
    ):
        y = g.constant(g.choose(2, 3, 7), x.array.dtype)
    g.node(g.choose("Div", "Mod"), x, y)


@rule()
def bits(g):
    x = g.operand(dtypes=WHOLE)
    g.node(g.choose("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Add", "Mul"), x, g.broadcast_with(x))


@rule(2)
def choice(g):
    x = g.operand(dtypes=NUMBERS, exact=True)
    op = g.choose("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    condition = g.node(op, x, g.broadcast_with(x))
    if g.chance(0.3):
        condition = g.node(g.choose("And", "Or", "Xor"), condition, g.broadcast_with(condition))
    g.node(
        "Where", condition, g.broadcast_with(condition, np.float32), g.broadcast_with(x, np.float32)
    )


@rule()
def clip(g):
    x = g.operand(dtypes=NUMBERS)
    bounds = [g.constant(g.between(-2, 2), x.array.dtype) if g.chance(0.8) else None for _ in "ab"]
    g.node("Clip", x, *bounds)


@rule(2)
def cast(g):
    x = g.operand(dtypes=ANY, exact=True)
    to = np.dtype(g.choose(*ANY, np.int8))
    fits = not x.is_float or ((x.array >= (0 if to.kind == "u" else -127)) & (x.array <= 127)).all()
    if to.kind in "iu" and not fits:
        raise Unsuitable
    g.node("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(to))


@rule(3)
def transpose(g):
    x = g.operand(range(2, 6), ANY)
    g.node("Transpose", x, perm=[int(axis) for axis in g.random.permutation(x.rank)])


@rule(3)
def reshape(g):
    x = g.operand(range(1, 6), ANY)
    factors = [size for size in range(2, 9) if x.array.size % size == 0] or [1]
    g.choose(
        lambda: g.node("Reshape", x, g.integers(g.random.permutation([-1, g.choose(*factors)]))),
        lambda: g.node("Reshape", x, g.integers([0, -1, g.choose(1, *factors)])),
        lambda: g.node("Reshape", x, g.integers(g.random.permutation(x.shape)), allowzero=1),
        lambda: g.node("Reshape", g.like([x.array.size], x.array.dtype), g.node("Shape", x)),
        lambda: g.node("Flatten", x, axis=g.between(0, x.rank)),
        lambda: g.node("Unsqueeze", x, g.integers([g.axis(x.rank + 1)])),
        lambda: g.node("Squeeze", x, g.integers([g.axis(x.rank)])),
        lambda: g.node("Expand", x, g.integers([2, *(3 if size == 1 else 1 for size in x.shape)])),
        lambda: g.node("Tile", x, g.integers([g.between(1, 3) for _ in x.shape])),
    )()


@rule(2)
def slice_(g):
    x = g.operand(range(1, 6), ANY)
    axes = g.random.permutation(x.rank)[: g.between(1, 2)]
    steps = [g.choose(1, 1, 2, 3, -1, -2) for _ in axes]
    far = g.choose(2**63 - 1, 2**31, 40)
    starts = [g.between(0, 2) if step > 0 else g.choose(-1, -2, far) for step in steps]
    ends = [g.choose(far, -1, 5) if step > 0 else g.choose(-far, 0) for step in steps]
    g.node("Slice", x, *map(g.integers, (starts, ends, axes, steps)))


@rule(2)
def concat_or_split(g):
    x = g.operand(range(1, 6), ANY)
    axis = g.axis(x.rank)
    if g.chance(0.3):
        first = g.between(0, x.shape[axis])
        return g.node("Split", x, g.integers([first, x.shape[axis] - first]), count=2, axis=axis)
    parts = [x]
    for _ in range(g.between(1, 3)):
        shape = list(x.shape)
        shape[axis] = g.choose(shape[axis], g.extent())
        parts.insert(g.between(0, len(parts)), g.like(shape, x.array.dtype))
    g.node("Concat", *parts, axis=axis)


@rule()
def pad(g):
    x = g.operand(range(1, 5), NUMBERS)
    mode = g.choose("constant", "constant", "edge", "reflect", "wrap")
    most = [2 if mode == "constant" else min(2, size - 1) for size in x.shape] * 2
    pads = [g.between(-1 if mode == "constant" and min(x.shape) > 2 else 0, size) for size in most]
    g.node("Pad", x, g.integers(pads), g.constant(g.between(0, 1), x.array.dtype), mode=mode)


@rule(2)
def gather(g):
    x = g.operand(range(1, 5), ANY)
    axis = g.axis(x.rank)
    size = x.shape[axis]
    if size == 0:
        raise Unsuitable
    source = g.choose(g.given, g.constant)
    if g.chance(0.6):
        indices = g.random.integers(-size, size, g.shape(g.between(0, 2)))
        return g.node(
            "Gather", x, source(np.asarray(indices, g.choose(np.int32, np.int64))), axis=axis
        )
    # No position is written twice.
    indices = np.argsort(g.random.random(x.shape), axis).take(range(g.between(1, size)), axis)
    if g.chance(0.5):
        return g.node("GatherElements", x, source(indices), axis=axis)
    g.node("ScatterElements", x, source(indices), g.like(indices.shape, x.array.dtype), axis=axis)


@rule(4)
def reduce(g):
    x = g.operand(range(1, 6), NUMBERS)
    op = g.choose("Sum", "Sum", "Max", "Min", *(["Mean", "L2", "SumSquare"] if x.is_float else []))
    # ONNX Runtime sums integers as floats, which loses the low bits of large ones.
    if op == "Sum" and not x.is_float and np.abs(x.array.astype(float)).max(initial=0) > 1e4:
        raise Unsuitable
    axes = g.random.permutation(x.rank)[: g.between(1, x.rank)]
    if op == "Mean" and x.array.size == 0:
        raise Unsuitable
    y = g.node(f"Reduce{op}", x, g.integers(axes), keepdims=g.between(0, 1))
    if y.rank == x.rank and g.chance(0.5):
        g.node("Sub", x, y)


@rule()
def select(g):
    x = g.operand(range(1, 5), NUMBERS, exact=True)
    axis = g.axis(x.rank)
    if x.array.size == 0:
        raise Unsuitable
    flag = g.between(0, 1)
    g.choose(
        lambda: g.node(g.choose("ArgMax", "ArgMin"), x, axis=axis, select_last_index=flag),
        lambda: g.node(
            "TopK", x, g.integers([g.between(1, x.shape[axis])]), count=2, axis=axis, largest=flag
        ),
        lambda: g.node("CumSum", x, g.integers(axis), exclusive=flag, reverse=g.between(0, 1)),
        lambda: g.node("Trilu", x, g.integers(g.between(-2, 2)), upper=flag),
        lambda: g.node("NonZero", x),
    )()


@rule(3)
def normalise(g):
    x = g.operand(range(1, 5))
    axis = g.axis(x.rank)
    if g.chance(0.5) or not np.isfinite(x.array).all():
        if (
            np.isnan(x.array).any()
            or np.isposinf(x.array).any()
            or np.isneginf(x.array).all(axis).any()
        ):
            raise Unsuitable
        return g.node("Softmax", x, axis=axis)
    if x.rank > 2 and g.chance(0.4):
        scale, bias, mean, variance = (
            g.constant(g.random.random(x.shape[1]) + 0.5, np.float32) for _ in "abcd"
        )
        return g.node("BatchNormalization", x, scale, bias, mean, variance)
    g.node(
        "LayerNormalization",
        x,
        g.like(x.shape[axis:]),
        g.like(x.shape[axis:]),
        axis=axis,
        epsilon=0.01,
    )


def finish_product(g, y, channel):
    """The scales, biases, activations and residuals of an epilogue, and some that cannot be."""
    for _ in range(g.between(0, 3)):
        axis = channel if g.chance(0.8) else g.between(-y.rank, -1)
        along = g.weight(y.shape[axis], *[1] * (-axis - 1))
        operands = g.choose(("Mul", along), ("Add", along), ("Relu",), ("Add", None), ("Tanh",))
        y = g.node(operands[0], y, *(other or g.like(y.shape) for other in operands[1:]))
    return y


@rule(4)
def product(g):
    large = g.chance(0.2)
    x = g.input([g.choose(16, 33, 40), g.choose(64, 70, 96)]) if large else g.operand(range(1, 5))
    for _ in range(g.between(1, 2)):
        depth, columns = x.shape[-1], g.choose(32, 45, 64) if large else g.extent()
        # With no terms, ONNX Runtime forgets beta.
        if x.rank == 2 and g.chance(0.3) and depth > 0:
            flags = {
                "transB": g.between(0, 1),
                "alpha": g.choose(1.0, 0.5),
                "beta": g.choose(1.0, 2.0),
            }
            right = g.like([columns, depth] if flags["transB"] else [depth, columns])
            x = g.node("Gemm", x, right, g.like(g.choose([columns], [], [x.shape[0], 1])), **flags)
        else:
            batch = [g.choose(size, size, 1) for size in x.shape[:-2]][g.between(0, 2) :]
            x = g.node("MatMul", x, g.like([*batch, depth, columns]))
        x = finish_product(g, x, -1)


@rule()
def attention(g):
    heads, width = g.between(1, 3), g.choose(4, 8, 17)
    rows, keys = g.extent(), g.choose(1, 5, 16, 33)
    q, k, v = (g.input([length, heads, width]) for length in (rows, keys, keys))
    q, v = (g.node("Transpose", value, perm=[1, 0, 2]) for value in (q, v))
    scores = g.node("MatMul", q, g.node("Transpose", k, perm=[1, 2, 0]))
    if not np.isfinite(scores.array).all():
        raise Unsuitable
    scores = g.node("Mul", scores, g.constant(0.05, np.float32))
    if g.chance(0.5):
        mask = np.where(g.random.random((rows, keys)) < 0.3, -np.inf, 0).astype(np.float32)
        scores = g.node("Add", scores, g.choose(g.given, g.constant)(mask))
    weights = g.node("Softmax", scores, axis=g.choose(-1, -1, -1, 1))
    if np.isnan(weights.array).any() or g.chance(0.3):
        weights = g.node("Where", g.node("IsNaN", weights), g.constant(0, np.float32), weights)
    g.node("MatMul", weights, v)


def window(g, rank, dilates=True):
    kernel = [g.between(1, 3) for _ in range(rank)]
    attributes = {"kernel_shape": kernel, "strides": [g.choose(1, 1, 2, 3) for _ in kernel]}
    if dilates and g.chance(0.25):
        attributes["dilations"] = [g.between(1, 2) for _ in kernel]
    return attributes | {"pads": [g.between(0, size - 1) for size in kernel * 2]}


@rule(4)
def convolution(g):
    if g.chance(0.08):  # Large enough for Winograd's algorithm, or a matrix unit.
        x = g.input([1, 40, g.choose(15, 16), 16])
        y = g.node("Conv", x, g.weight(40, 40, 3, 3, scale=0.1), pads=[1] * 4)
        return finish_product(g, y, -3)
    x = g.operand(range(3, 5))
    if 0 in x.shape[1:]:
        raise Unsuitable
    channels = x.shape[1]
    groups = g.choose(*(count for count in (1, 1, 2, 3, channels) if channels % count == 0))
    attributes = window(g, x.rank - 2) | {"group": groups}
    filters = groups * g.choose(1, 1, 2, 5, 16 if groups < 3 else 1)
    if g.chance(0.2):
        weight = g.weight(channels, filters // groups, *attributes["kernel_shape"])
        y = g.node("ConvTranspose", x, weight, **attributes)
    else:
        weight = g.like([filters, channels // groups, *attributes["kernel_shape"]])
        if not np.isfinite(weight.array).all():  # Padding may or may not be multiplied.
            raise Unsuitable
        y = g.node("Conv", x, weight, g.weight(filters) if g.chance(0.5) else None, **attributes)
    finish_product(g, y, 1 - y.rank)


@rule(2)
def pool(g):
    x = g.operand(range(3, 5))
    attributes = window(g, x.rank - 2, dilates=False)
    if 0 in x.shape[1:] or min(x.shape[2:]) < 3 or np.isneginf(x.array).any():
        raise Unsuitable
    g.choose(
        lambda: g.node("MaxPool", x, **attributes),
        lambda: g.node("AveragePool", x, count_include_pad=g.between(0, 1), **attributes),
        lambda: g.node(g.choose("GlobalAveragePool", "GlobalMaxPool"), x),
    )()


@rule()
def resize(g):
    x = g.operand([4])
    if x.array.size == 0 or not np.isfinite(x.array).all():
        raise Unsuitable
    scales = g.constant([1, 1, g.choose(2, 0.5, 4), g.choose(2, 1)], np.float32)
    if x.shape[2] % 2 == 1 and scales.array[2] < 1:
        raise Unsuitable
    coordinates = g.choose("half_pixel", "asymmetric")
    g.node(
        "Resize",
        x,
        None,
        scales,
        mode=g.choose("nearest", "linear"),
        coordinate_transformation_mode=coordinates,
    )


@rule()
def quantised(g):
    x = g.operand(range(2, 4), exact=True)
    kind = g.choose(np.uint8, np.int8)
    scale, zero = (
        g.constant(g.choose(0.25, 0.02, 0.1), np.float32),
        g.constant(g.between(0, 9), kind),
    )
    x = g.node("DequantizeLinear", g.node("QuantizeLinear", x, scale, zero), scale, zero)
    shape = (x.shape[-1], g.extent())
    axis = g.between(0, 1)  # Scales along the reduction do not move out of the sum.
    scales = g.constant(g.random.random(shape[axis]) / 50 + 0.01, np.float32)
    weight = g.constant(g.random.integers(-128, 128, shape), np.int8)
    g.node("MatMul", x, g.node("DequantizeLinear", weight, scales, axis=axis))


def generate(seed):
    """The graph with this seed: a few rules' worth of nodes."""
    g = Graph(seed)
    wanted = g.between(2, 8)
    while len(g.nodes) < wanted:
        try:
            with np.errstate(all="ignore"):
                g.choose(*RULES)(g)
        except Unsuitable:
            continue
    g.finish()
    return g
