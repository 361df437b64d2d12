"""A random ONNX graph under construction, with the value of every tensor in it."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from harness import relative_error

words = str.split

OPSET = 21
MOST_ELEMENTS = 40_000
# Each rounded result gets a twin that is off by about this much. A node that drives the two more
# than AMPLIFICATION times as far apart would compare noise, and is not added.
NOISE = 1e-6
AMPLIFICATION = 12
EXTENTS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33]
# These give the same bits everywhere. The second kind jump, so they take only such operands.
EXACT = words("""
    Abs Add Clip Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity
    If Max MaxPool Min Mul Neg Pad ReduceMax ReduceMin Relu Reshape ScatterElements Shape
    Slice SpaceToDepth Split Squeeze Sub Tile Transpose Trilu Unsqueeze Where
    DequantizeLinear
""")
JUMPING = words("""
    ArgMax ArgMin Cast Ceil Equal Floor Greater GreaterOrEqual Less LessOrEqual Mod NonZero
    QuantizeLinear Round Sign TopK
""")
# The standard leaves open what these make of a NaN.
OPEN_ON_NAN = words("""
    ArgMax ArgMin Clip GlobalMaxPool HardSigmoid HardSwish MaxPool QuantizeLinear ReduceMax
    ReduceMin Sign TopK
""")


# Weft refuses to stretch a symbolic extent that turns out to be 1, which the first kind can make.
RESIZING = words("""
    AveragePool Concat Conv ConvTranspose Flatten MaxPool NonZero Pad Reshape Resize Slice
    Split Tile
""")
BROADCASTING = words("""
    Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Expand Greater GreaterOrEqual Less
    LessOrEqual MatMul Max Min Mod Mul Or Sub Where Xor
""")


class Unsuitable(Exception):
    """The operands do not suit the node."""


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    twin: np.ndarray
    may_hide_a_one: bool = False

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim

    @property
    def is_float(self):
        return self.array.dtype.kind == "f"

    @property
    def is_exact(self):
        return self.twin is self.array


def as_tensor(name, array):
    """Not as raw bytes, which ONNX's printer leaves out for narrow types."""
    kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor(name, kind, array.shape, array.ravel())


def make_model(nodes, inputs, weights, outputs, shapes=None):
    def declare(name):
        kind = onnx.helper.np_dtype_to_tensor_dtype(inputs[name].dtype)
        shape = (shapes or {}).get(name, inputs[name].shape)
        return onnx.helper.make_tensor_value_info(name, kind, shape)

    graph = onnx.helper.make_graph(
        nodes,
        "random",
        [declare(name) for name in inputs],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [as_tensor(name, array) for name, array in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10)


def open_session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Graph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.prefix = f"g{seed}_"
        self.nodes, self.values, self.outputs = [], {}, []
        self.inputs, self.weights, self.shapes = {}, {}, {}
        self.results = []  # What later nodes may take: inputs, and the results of nodes.
        self.has_extremes = self.chance(0.25)
        self.may_be_empty = self.chance(0.12)
        self.is_symbolic = self.chance(0.35)

    def chance(self, probability):
        return bool(self.random.random() < probability)

    def choose(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, max(high, low) + 1))

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def extent(self):
        return 0 if self.may_be_empty and self.chance(0.2) else self.choose(*EXTENTS)

    def shape(self, rank):
        shape = [self.extent() for _ in range(rank)]
        while np.prod(shape) > 3000:
            shape[int(np.argmax(shape))] //= 2
        return shape

    def sample(self, shape, dtype, extremes):
        dtype = np.dtype(dtype)
        if np.prod(shape) > 4 * MOST_ELEMENTS:
            raise Unsuitable
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        if dtype.kind == "f":
            array = np.asarray(self.random.standard_normal(shape) * self.choose(1, 1, 1, 0.1, 5))
            array = np.asarray(np.round(array * 2) / 2) if self.chance(0.2) else array
            special = [np.nan, np.inf, -np.inf, 0.0, -0.0]
        else:
            limits = np.iinfo(dtype)
            array = np.asarray(self.random.integers(max(limits.min, -9), 10, shape))
            special = [limits.min, limits.max, limits.min + 1, limits.max - 1, 0]
        array = array.astype(dtype)
        for _ in range(self.between(1, 3) if extremes and array.size else 0):
            array.flat[self.random.integers(array.size)] = self.choose(*special)
        return array

    def define(self, array, twin=None):
        name = f"{self.prefix}{len(self.values)}"
        self.values[name] = Value(name, array, array if twin is None else twin)
        return self.values[name]

    def constant(self, array, dtype=None):
        value = self.define(np.asarray(array, dtype))
        self.weights[value.name] = value.array
        return value

    def integers(self, numbers):
        return self.constant(numbers, np.int64)

    def weight(self, *shape, scale=1.0):
        return self.constant(self.random.standard_normal(shape) * scale, np.float32)

    def given(self, array):
        value = self.define(array)
        self.inputs[value.name] = array
        # A symbolic extent is never a 1 that stretches, which Weft refuses.
        self.shapes[value.name] = [
            f"{self.prefix}d{size}" if self.is_symbolic and size != 1 and self.chance(0.5) else size
            for size in array.shape
        ]
        return value

    def input(self, shape, dtype=np.float32):
        value = self.given(self.sample(shape, dtype, self.has_extremes and self.chance(0.6)))
        self.results.append(value)
        return value

    def operand(self, ranks=range(5), dtypes=(np.float32,), exact=False):
        """Usually one of the latest results."""
        fits = [v for v in self.results if v.rank in ranks and v.array.dtype in dtypes]
        fits = [value for value in fits if value.is_exact or not exact]
        if fits and self.chance(0.9):
            return fits[-1] if self.chance(0.6) else self.choose(*fits)
        return self.input(self.shape(self.choose(*ranks)), self.choose(*dtypes))

    def like(self, shape, dtype=np.float32):
        """An earlier result, a new input or a weight."""
        fits = [v for v in self.results if v.shape == tuple(shape) and v.array.dtype == dtype]
        if fits and self.chance(0.6):
            return self.choose(*fits)
        if self.chance(0.5):
            return self.input(shape, dtype)
        return self.constant(self.sample(shape, dtype, self.has_extremes and self.chance(0.2)))

    def broadcast_with(self, value, dtype=None):
        shape = [1 if self.chance(0.25) else size for size in value.shape]
        shape = [self.extent() if size == 1 and self.chance(0.1) else size for size in shape]
        shape = shape[self.between(0, len(shape)) if self.chance(0.4) else 0 :]
        return self.like(shape, dtype or value.array.dtype)

    def node(self, op, *operands, count=1, **attributes):
        """Adds a node, if ONNX Runtime takes it and its results are well defined."""
        present = {value.name: value for value in operands if value}
        floats = [value for value in present.values() if value.is_float]
        is_exact = all(value.is_exact for value in floats)
        if op in JUMPING and not is_exact:
            raise Unsuitable
        if op in OPEN_ON_NAN and any(np.isnan(value.array).any() for value in floats):
            raise Unsuitable
        names = [f"result{index}" for index in range(count)]
        node = onnx.helper.make_node(
            op, [v.name if v else "" for v in operands], names, **attributes
        )
        arrays = {name: value.array for name, value in present.items()}
        try:
            session = open_session(make_model([node], arrays, {}, names))
            results = session.run(None, arrays)
            twins = session.run(None, {name: value.twin for name, value in present.items()})
        except Exception as error:
            raise Unsuitable from error
        stays_exact = is_exact and op in EXACT + JUMPING
        values = [
            self.define(array, None if stays_exact else self.disturbed(array, twin))
            for array, twin in zip(results, twins, strict=True)
        ]
        if any(v.array.size > MOST_ELEMENTS or v.rank > 6 for v in values):
            raise Unsuitable
        hiding = [value for value in present.values() if value.may_hide_a_one]
        if op in BROADCASTING and any(1 in v.shape and v.shape != values[0].shape for v in hiding):
            raise Unsuitable
        resizes = op in RESIZING and (self.is_symbolic or op == "NonZero")
        for value in values:
            value.may_hide_a_one = 1 in value.shape and (resizes or bool(hiding))
        node.output[:] = [value.name for value in values]
        self.nodes.append(node)
        self.results += values
        return values[0]

    def disturbed(self, array, twin):
        if array.dtype.kind != "f":
            if not np.array_equal(array, twin):
                raise Unsuitable
            return None
        finite = np.isfinite(array)
        size = np.abs(array[finite]).max(initial=0)
        if not np.array_equal(array[~finite], twin[~finite], equal_nan=True) or size > 1e15:
            raise Unsuitable
        if not relative_error(twin[finite], array[finite]) <= AMPLIFICATION * NOISE:
            raise Unsuitable
        # A sum is as uncertain as its terms, which the other elements show the size of.
        noise = (
            np.abs(np.where(finite, array, 0)) + 0.2 * np.mean(np.abs(array[finite])) if size else 0
        )
        return np.asarray(
            twin + self.random.standard_normal(array.shape) * NOISE * noise, array.dtype
        )

    def finish(self):
        """The outputs are all that nothing reads, and a few others, which then cannot fuse."""
        read = {name for node in self.nodes for name in node.input}
        made = [name for node in self.nodes for name in node.output]
        self.outputs = [name for name in made if name not in read or self.chance(0.12)]
        self.inputs = {name: array for name, array in self.inputs.items() if name in read}
        self.weights = {name: array for name, array in self.weights.items() if name in read}
