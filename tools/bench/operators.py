"""Models of one operator each, small and large, for timing a family alone."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

# The nodes, the shape of x, and the other operands: a tuple is the shape of random weights.
Case = tuple[str, tuple[int, ...], dict[str, Any]]


def image_cases(x: tuple[int, int, int, int]) -> dict[str, Case]:
    c = x[1]
    twice = {"s": np.array([1, 1, 2, 2], np.float32)}
    window = "kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]"
    same = "pads=[1, 1, 1, 1]"
    return {
        "resize-nearest": ("y = Resize(x, , s)", x, twice),
        "resize-linear": ('y = Resize<mode="linear">(x, , s)', x, twice),
        "max-pool": (f"y = MaxPool<{window}>(x)", x, {}),
        "average-pool": (f"y = AveragePool<{window}>(x)", x, {}),
        "global-pool": ("y = GlobalAveragePool(x)", x, {}),
        "to-channels-last": ("y = Transpose<perm=[0, 2, 3, 1]>(x)", x, {}),
        "conv": (f"y = Conv<{same}>(x, w)", x, {"w": (c, c, 3, 3)}),
        "depthwise": (f"y = Conv<{same}, group={c}>(x, w)", x, {"w": (c, 1, 3, 3)}),
        "conv-transpose": (
            f"y = ConvTranspose<{same}, strides=[2, 2]>(x, w)",
            x,
            {"w": (c, c, 4, 4)},
        ),
        "instance-norm": ("y = InstanceNormalization(x, g, b)", x, {"g": (c,), "b": (c,)}),
        "pad": ("y = Pad(x, p)", x, {"p": [0, 0, 1, 1] * 2}),
    }


def row_cases(x: tuple[int, int, int]) -> dict[str, Case]:
    picks = {"i": np.arange(x[1]) * 7 % x[1]}
    hidden = min(x[2], 256)

    def recurrent(gates: int) -> dict[str, Any]:
        return {"w": (1, gates * hidden, x[2]), "r": (1, gates * hidden, hidden)}

    cases: dict[str, Case] = {
        "relu": ("y = Relu(x)", x, {}),
        "gelu": ("y = Gelu(x)", x, {}),
        "transpose": ("y = Transpose<perm=[0, 2, 1]>(x)", x, {}),
        "gather-rows": ("y = Gather<axis=1>(x, i)", x, picks),
        "gather-columns": ("y = Gather<axis=2>(x, i)", x, picks),
        "concat": ("y = Concat<axis=2>(x, x)", x, {}),
        "softmax": ("y = Softmax(x)", x, {}),
        "layer-norm": ("y = LayerNormalization(x, g)", x, {"g": (x[2],)}),
        "arg-max": ("y = ArgMax<axis=2>(x)", x, {}),
        "top-k": ("y, i = TopK(x, k)", x, {"k": [5]}),
        "cum-sum": ("y = CumSum(x, a)", x, {"a": 2}),
        "sum-all": ("y = ReduceSum(x)", x, {}),
        "lstm": (f"y = LSTM<hidden_size={hidden}>(x, w, r)", (x[0], 1, x[2]), recurrent(4)),
        "gru": (f"y = GRU<hidden_size={hidden}>(x, w, r)", (x[0], 8, x[2]), recurrent(3)),
    }
    return cases | {f"sum-axis{a}": ("y = ReduceSum(x, a)", x, {"a": [a]}) for a in range(3)}


SMALL = image_cases((1, 30, 15, 15)) | row_cases((8, 30, 77))
LARGE = image_cases((1, 64, 112, 112)) | row_cases((32, 197, 768))
CASES: dict[str, Case] = {"one-element": ("y = Relu(x)", (1,), {})}
CASES |= {
    f"{name}-{size}": cases[name]
    for name in SMALL
    for size, cases in [("small", SMALL), ("large", LARGE)]
}


def write(name: str, folder: Path) -> tuple[Path, Path]:
    """Returns the model and its inputs."""
    nodes, shape, operands = CASES[name]
    generator = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> case (float{list(shape)} x) => () {{ {nodes} }}'
    )
    for key, value in operands.items():
        array = generator.standard_normal(value, np.float32) / 16 if type(value) is tuple else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), key))
    model.graph.output.add(name="y")
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", x=generator.standard_normal(shape, np.float32))
    return folder / "model.onnx", folder / "inputs.npz"
