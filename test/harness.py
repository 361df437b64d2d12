"""Drives the command line, and compares its results with ONNX Runtime's."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).parents[1]
BIN = Path(os.environ.get("WEFT_BIN", ROOT / "build/bin"))
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()

TARGETS = {"native": [], "sse": ["--cpu", "x86-64"]}
TARGETS["vulkan"] = ["--target", "vulkan"]
TARGETS["baseline"] = ["--target", "vulkan", "--gpu", "vulkan-baseline"]
if "avx512f" in CPU_FLAGS:
    TARGETS["avx2"] = ["--cpu", "x86-64-v3"]


MATRIX_UNIT = [] if "amx_bf16" in CPU_FLAGS else ["--cpu", "emulated-amx"]
UNITS = TARGETS | {"tiles": MATRIX_UNIT}
if "avx512_vnni" in CPU_FLAGS:
    UNITS["vnni"] = ["--cpu", "x86-64-vnni"]


def relative_error(actual, expected):
    difference = np.linalg.norm(actual.astype(np.float64) - expected)
    return difference / max(np.linalg.norm(expected.astype(np.float64)), 1e-300)


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        finite = np.isfinite(wanted) & (wanted.dtype.kind == "f")
        np.testing.assert_array_equal(got[~finite], wanted[~finite], err_msg=name)
        assert relative_error(got[finite], wanted[finite]) <= tolerance, name


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def make_model(body, inputs, weights=None, outputs=("y",), opset=21, symbols=None):
    """A model from nodes in ONNX text. `symbols` gives inputs shapes with names in them."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}]> test () => () {{ {body} }}'
    )
    for name, array in inputs.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        shape = (symbols or {}).get(name, array.shape)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return model


class Weft:
    """Runs `weft` in a folder, with the given options on whatever it compiles."""

    def __init__(self, folder, options=()):
        self.folder = folder
        self.options = ["--verify-each", *options]

    def call(self, *arguments, status=0, program="weft"):
        command = [BIN / program, *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == status, result.stderr + result.stdout
        self.notes = result.stderr.splitlines()
        assert status != 0 or all(line.startswith("note: ") for line in self.notes), result.stderr
        return result.stdout if status == 0 else result.stderr

    def refusal(self, *arguments, program="weft"):
        return self.call(*arguments, status=1, program=program)

    def save(self, model):
        if not isinstance(model, onnx.ModelProto):
            return model
        onnx.save(model, self.folder / "model.onnx")
        return self.folder / "model.onnx"

    def save_arrays(self, arrays, name="inputs.npz"):
        np.savez(self.folder / name, **arrays)
        return self.folder / name

    def compile(self, model, *options):
        self.call("compile", self.save(model), "-o", "model.weft", *self.options, *options)
        return self.folder / "model.weft"

    def run(self, model, inputs, *options, program="weft"):
        path = self.save(model)
        if Path(path).suffix != ".weft":
            options = [*self.options, *options]
        arguments = ["--input", self.save_arrays(inputs), "--output", "outputs.npz", *options]
        self.call("run", path, *arguments, program=program)
        return dict(np.load(self.folder / "outputs.npz"))

    def check(self, body, inputs, weights=None, tolerance=1e-5, **details):
        model = make_model(body, inputs, weights, **details)
        actual = self.run(model, inputs, "--precision", "exact")
        assert_close(actual, reference(model, inputs), tolerance)
