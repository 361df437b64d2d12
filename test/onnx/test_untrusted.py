"""A model file is not trusted: docs/limits.md, as tests."""

import json
import resource
import subprocess

import numpy as np
import onnx
import pytest
from harness import BIN, assert_close, make_model, random, reference
from onnx import helper

INPUTS = {"x": random(2, 40)}
HEADER = '<ir_version: 10, opset_import: ["" : 21]>'


def compile_frugally(weft, model):
    """Returns any error. A compile that takes a minute of CPU, or writes a gigabyte, is killed."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**30, 2**30))

    command = [BIN / "weft", "compile", weft.save(model), "-o", "m.weft"]
    result = subprocess.run(
        command, cwd=weft.folder, capture_output=True, text=True, preexec_fn=set_limits
    )
    assert result.returncode in (0, 1), result.stderr
    return result.stderr


def with_external_weight(location, **fields):
    model = make_model("y = MatMul(x, w)", INPUTS, {"w": random(40, 3)})
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, str(location), **fields)
    weight.ClearField("raw_data")
    return model.SerializeToString()


@pytest.mark.parametrize(
    "location", ["../outside", "{folder}/outside", "link", "up/outside", "../inner2/data"]
)
def test_external_data_stays_in_the_models_folder(weft, location):
    for name in ("inner", "inner2"):
        (weft.folder / name).mkdir()
    for name in ("outside", "inner2/data"):
        (weft.folder / name).write_bytes(random(40, 3).tobytes())
    (weft.folder / "inner/link").symlink_to("../outside")
    (weft.folder / "inner/up").symlink_to("..")
    (weft.folder / "inner/m.onnx").write_bytes(
        with_external_weight(location.format(folder=weft.folder))
    )
    assert "outside the model's folder" in weft.refusal("inspect", "inner/m.onnx")


def test_the_links_of_a_hub_cache_work(weft):
    snapshot, blobs = weft.folder / "snapshots/main/onnx", weft.folder / "blobs"
    files = {"m.onnx": with_external_weight("m.data"), "m.data": random(40, 3).tobytes()}
    for folder in (snapshot, blobs):
        folder.mkdir(parents=True)
    for number, (name, content) in enumerate(files.items()):
        (blobs / str(number)).write_bytes(content)
        (snapshot / name).symlink_to(f"../../../blobs/{number}")
    assert_close(weft.run(snapshot / "m.onnx", INPUTS), {"y": INPUTS["x"] @ random(40, 3)})


@pytest.mark.parametrize("offset", [4, 2**63 - 1])
def test_external_data_past_the_end(weft, offset):
    (weft.folder / "data").write_bytes(random(40, 3).tobytes())
    (weft.folder / "m.onnx").write_bytes(with_external_weight("data", offset=offset))
    assert "truncated" in weft.refusal("inspect", "m.onnx")


@pytest.mark.parametrize(
    "graph, cause",
    [
        ("(float[2] x) => (y) { a = Add(x, y) y = Neg(a) }", "cycle"),
        ("(float[4294967296, 4294967296] x) => (y) { y = Neg(x) }", "too large"),
        (
            "(float[1] x) => (y) <int64[2] s = {4611686018427387904, 4}> { y = Expand(x, s) }",
            "too large",
        ),
        ("(float[9] x) => (y) <int64[1] s = {4611686018427387904}> { y = Tile(x, s) }", "large"),
        ("(float[2] x) => (y) <float[1000000000000] w = {1}> { y = Add(x, w) }", "needs"),
        ("(float[99999999999999999999] x) => (y) { y = Neg(x) }", "not valid ONNX text"),
        (
            "(" + "seq(" * 100_000 + "float" + ")" * 100_000 + " x) => (y) { y = Neg(x) }",
            "levels deep",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_a_quick_refusal(weft, graph, cause):
    (weft.folder / "m.onnxtxt").write_text(f"{HEADER} g {graph}")
    assert cause in compile_frugally(weft, "m.onnxtxt")


def with_functions(count, calls):
    """Function i calls those that `calls(i)` gives, one after the other, or else negates."""
    model = make_model("y = own.f0(x)", INPUTS)
    model.opset_import.append(helper.make_opsetid("own", 1))
    for number in range(count):
        ops = [(f"f{callee}", "own") for callee in calls(number) if callee < count] or [("Neg", "")]
        nodes = [
            helper.make_node(op, [f"v{i}"], [f"v{i + 1}"], domain=domain)
            for i, (op, domain) in enumerate(ops)
        ]
        model.functions.append(
            helper.make_function(
                "own", f"f{number}", ["v0"], [f"v{len(ops)}"], nodes, model.opset_import
            )
        )
    return model


@pytest.mark.parametrize(
    "count, calls, cause",
    [
        (1, lambda i: [0], "nest more than 32"),
        (20_000, lambda i: [i + 1], "nest more than 32"),
        (30, lambda i: [i + 1] * 4, "expands to more than"),
    ],
)
def test_functions_that_never_end(weft, count, calls, cause):
    assert cause in compile_frugally(weft, with_functions(count, calls))


@pytest.mark.parametrize(
    "body",
    [
        "y = Expand(w, huge)",
        "big = Expand(w, huge) e = Exp(big) y = MatMul(e, e)",
        "big = Expand(w, long) e = Exp(big) a = MatMul(e, e) b = MatMul(a, a) y = ReduceMax(b)",
    ],
)
def test_constants_that_would_explode_are_left_unfolded(weft, body):
    weights = {"w": random(1, 1), "huge": [100_000, 100_000], "long": [7000, 7000]}
    model = make_model(body, {}, weights)
    assert compile_frugally(weft, model) == ""
    assert (weft.folder / "m.weft").stat().st_size < 2**30


@pytest.mark.parametrize("text", ["1.0" + " + %x[]" * 100_000, "(" * 100_000], ids=["sum", "nest"])
def test_deep_expressions_in_graph_text(weft, text):
    (weft.folder / "m.wir").write_text(
        f"func @main(%x: f32[]) {{ %y: f32[] = map [] {text} return %y }}"
    )
    assert "levels deep" in compile_frugally(weft, "m.wir")


NAMES = [
    'say "hi"',
    "../up/a b",
    "名前 😀",
    "a\\b'c",
    "%x $n @f // {} {0}",
    "line\nbreak",
    "a=b",
    "x.npy",
]


def oddly_named(name):
    symbols = {f"{name} in": [f"{name} rows", 40]}
    inputs = {f"{name} in": INPUTS["x"]}
    model = make_model("", inputs, {f"{name} w": random(40, 3)}, [name], symbols=symbols)
    model.graph.node.append(
        helper.make_node("MatMul", [f"{name} in", f"{name} w"], [name], f"{name} node")
    )
    return model, inputs


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(on_device, name):
    weft = on_device
    model, inputs = oddly_named(name)
    expected = reference(model, inputs)
    assert_close(weft.run(model, inputs, "--dump-ir", "ir"), expected)
    assert {path.name for path in weft.folder.iterdir()} == {
        "model.onnx",
        "inputs.npz",
        "outputs.npz",
        "ir",
    }
    weft.call("compile", "model.onnx", "-o", "m.wir", "--stop-after", "import")
    assert_close(weft.run("m.wir", inputs), expected)

    report = weft.call("inspect", "model.onnx", *weft.options)
    assert all(f"{name} {part}" in report for part in ("in", "rows", "node"))
    np.save(weft.folder / "x.npy", INPUTS["x"])
    options = [
        "--input",
        f"{name} in=x.npy",
        "--json",
        "--profile",
        "--seconds",
        0,
        "--trace",
        "t.json",
    ]
    profile = json.loads(weft.call("bench", "model.onnx", *weft.options, *options))
    assert profile["kernels"][0]["nodes"] == f"{name} node"
    assert json.loads((weft.folder / "t.json").read_text())[0]["args"]["nodes"] == f"{name} node"


def test_a_name_that_no_file_can_hold_is_refused(weft):
    assert "cannot be the name" in weft.refusal("inspect", weft.save(oddly_named("a\0b")[0]))


def test_a_kernels_name_is_no_path_or_symbol(weft):
    (weft.folder / "m.wir").write_text(
        """func @"../erf"(%x: f32[2, 40]) { %y: f32[2, 40] = map [i, j] neg(%x[i, j]) return %y }
        func @main(%x: f32[2, 40]) { %y: f32[2, 40] = launch @"../erf"(%x) return %y }"""
    )
    assert_close(weft.run("m.wir", INPUTS, "--dump-ir", "ir"), {"y": -INPUTS["x"]})
    assert not list(weft.folder.glob("erf*"))
