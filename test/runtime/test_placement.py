import re

import numpy as np
import pytest
from harness import assert_close, make_model, random, reference

INPUTS = {"x": random(2, 8, 9, 9)}
MODEL = make_model(
    """[stem] a = Conv<pads=[1,1,1,1]>(x, w) ["body.conv"] b = Conv<pads=[1,1,1,1]>(a, w)
       ["body.add"] c = Add(b, a) [head] y = Softmax<axis=1>(c)""",
    INPUTS,
    {"w": random(8, 8, 3, 3) / 10},
)


@pytest.mark.parametrize(
    "options, devices",
    [
        (["--place", "body.*=vulkan:0"], ["cpu", "vulkan:0"]),
        (["--target", "vulkan", "--place", "body.conv=cpu"], ["cpu", "vulkan:0"]),
        (["--target", "vulkan", "--place", "body.*=vulkan:1"], ["cpu", "vulkan:0", "vulkan:1"]),
        (["--place", 'head=vulkan<"vulkan-baseline">', "--place", "x=vulkan"], ["cpu", "vulkan:0"]),
    ],
)
def test_a_split_model_gives_the_same_result(weft, options, devices):
    artifact = weft.compile(MODEL, *options)
    assert re.findall(r"^device +(\S+):", weft.call("inspect", artifact), re.M) == devices
    assert_close(weft.run(artifact, INPUTS, "--device", "0"), reference(MODEL, INPUTS))


def test_a_pattern_must_match(weft):
    message = weft.refusal("inspect", weft.save(MODEL), "--place", "tail*=vulkan")
    assert "no node or input matches 'tail*'" in message


def test_what_a_gpu_cannot_do_moves_to_the_cpu(weft):
    body = "a = Exp(x) [widen] b = Cast<to=11>(a) c = Add(b, b) d = Cast<to=1>(c) y = Mul(d, x)"
    weft.options += ["--target", "vulkan", "--gpu", "vulkan-baseline"]
    weft.check(body, INPUTS)
    assert weft.notes == ["note: widen, c, d will run on the CPU: the device lacks shaderFloat64"]


def test_a_users_schedule_replaces_a_rule(weft):
    inputs = {"x": random(50, 50)}
    model = make_model("y = Exp(x)", inputs)
    (weft.folder / "own").write_text("schedule @map0 { split(i0, 7) parallel(i0.o) }")
    actual = weft.run(model, inputs, "--tuning", "own", "--dump-ir", "dump")
    assert "split(i0, 7)" in (weft.folder / "dump/map0.schedule").read_text()
    assert_close(actual, {"y": np.exp(inputs["x"])})
    (weft.folder / "own").write_text("schedule @map9 {}")
    assert "@map9, and no such kernel" in weft.refusal("inspect", "model.onnx", "--tuning", "own")


def test_scratch_grows_without_the_buffer_axis_passes(weft):
    def scratch(*options):
        return int(re.search(r"scratch (\d+)", weft.call("inspect", "model.onnx", *options))[1])

    body = "s = MatMul(q, q) p = Softmax(s) y = MatMul(p, q)"
    weft.save(make_model(body, {"q": random(4, 128, 128)}))
    skip = ["--skip-pass", "update_buffer_axes,resize_buffers,fold_buffers"]
    assert scratch(*skip) > 10 * scratch() > 0
