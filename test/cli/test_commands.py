import json
import re

import onnx
import pytest
from harness import ROOT, assert_close, make_model, random, reference

INPUTS = {"x": random(2, 40)}
MODEL = make_model(
    "p = MatMul(x, w) y = Relu(p)", INPUTS, {"w": random(40, 3)}, symbols={"x": ["n", 40]}
)


def test_the_readme_example_reads_its_digit(weft):
    line = re.search(r"^tools/dev weft (run .*)$", (ROOT / "README.md").read_text(), re.M)
    weft.folder = ROOT
    assert re.search(r"max 0\.9\d* at index 3|max 1 at index 3", weft.call(*line[1].split()))


def test_the_operator_list_is_current(weft):
    listed = re.findall(r"`([\w.]+)`", (ROOT / "docs/operators.md").read_text().split("\n\n")[-1])
    assert sorted(set(listed)) == weft.call("inspect", "--operators").split()


def test_run_summarises_outputs(weft):
    text = weft.call("run", weft.save(MODEL), "--input", weft.save_arrays(INPUTS))
    assert text.startswith("y: f32[2, 3]")


def test_expect_compares(weft):
    arguments = ["run", weft.save(MODEL), "--input", weft.save_arrays(INPUTS), "--expect"]
    expected = reference(MODEL, INPUTS)
    weft.call(*arguments, weft.save_arrays(expected, "right.npz"))
    wrong = weft.save_arrays({"y": expected["y"] + 1}, "wrong.npz")
    assert "mismatch" in weft.refusal(*arguments, wrong)


@pytest.mark.parametrize("program", ["weft", "weft-run"])
def test_bench_reports_json(weft, program):
    options = ["--dim", "n=5", "--seconds", "0.01", "--json", "--profile"]
    report = json.loads(weft.call("bench", weft.compile(MODEL), *options, program=program))
    assert 0 < report["median_ms"] <= report["p99_ms"]
    assert report["runs"] >= 3
    assert [row["nodes"] for row in report["kernels"]] == ["p, y"]


def test_inspect_shows_the_signature(weft):
    text = weft.call("inspect", weft.save(MODEL))
    assert "input   x: f32[n, 40]" in text
    assert "output  y: f32[n, 3]" in text


@pytest.mark.parametrize("phase", ["import", "plan_devices", "pack_operands", "fuse_kernels"])
def test_graph_text_compiles_to_the_same_result(on_target, phase):
    weft = on_target
    weft.call("compile", weft.save(MODEL), "--stop-after", phase, "-o", "model.wir", *weft.options)
    assert_close(weft.run("model.wir", INPUTS), weft.run(MODEL, INPUTS), 0)


def test_external_data(weft):
    model = onnx.ModelProto.FromString(MODEL.SerializeToString())
    onnx.save(model, weft.folder / "split.onnx", save_as_external_data=True, size_threshold=0)
    assert_close(weft.run("split.onnx", INPUTS), reference(MODEL, INPUTS))


def test_identical_kernels_compile_once(weft):
    body = "a = MatMul(x, v) b = MatMul(a, w) y = MatMul(b, v)"
    model = make_model(body, INPUTS, {"v": random(40, 40), "w": random(40, 40, seed=1)})
    assert re.findall(r"^kernel .* x(\d+)", weft.call("inspect", weft.save(model)), re.M) == ["3"]


def test_the_same_model_gives_the_same_bytes(on_target):
    assert on_target.compile(MODEL).read_bytes() == on_target.compile(MODEL).read_bytes()
