import numpy as np
import pytest
from harness import assert_close, make_model, random, reference

INPUTS = {"x": random(3, 40)}
MODEL = make_model("y = MatMul(x, w)", INPUTS, {"w": random(40, 8)})


def test_devices_lists_the_default(weft):
    assert "the default for Vulkan" in weft.call("devices", program="weft-run")


def test_a_device_is_chosen_by_number(weft):
    artifact = weft.compile(MODEL, "--target", "vulkan")
    assert_close(weft.run(artifact, INPUTS, "--device", "vulkan:0=0"), reference(MODEL, INPUTS))
    assert "no Vulkan device '9'; choose 0 (" in weft.refusal("bench", artifact, "--device", "9")


def test_a_machine_without_a_driver_compiles_for_a_profile(weft, monkeypatch):
    monkeypatch.setenv("VK_DRIVER_FILES", "/nonexistent")
    artifact = weft.compile(MODEL, "--target", "vulkan", "--gpu", "vulkan-desktop")
    assert "no Vulkan driver" in weft.refusal("bench", artifact)
    assert "--gpu" in weft.refusal("inspect", weft.save(MODEL), "--target", "vulkan")
    assert_close(weft.run(MODEL, INPUTS), reference(MODEL, INPUTS))


def test_pipelines_are_cached_on_disk(weft, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(weft.folder / "cache"))
    artifact = weft.compile(MODEL, "--target", "vulkan")
    first = weft.run(artifact, INPUTS, program="weft-run")
    (entry,) = (weft.folder / "cache/weft/pipelines").iterdir()
    written = entry.stat().st_mtime_ns
    assert_close(weft.run(artifact, INPUTS, program="weft-run"), first, 0)
    assert entry.stat().st_mtime_ns == written
    entry.write_bytes(b"damaged, and long enough to hold a checksum")
    assert_close(weft.run(artifact, INPUTS, program="weft-run"), first, 0)
    assert not entry.read_bytes().startswith(b"damaged")


def test_an_initializer_that_is_an_input_can_be_replaced(on_target):
    weights = {"w": random(5, 3, 3, 3), "b": random(5), "shape": np.array([5, -1])}
    inputs = {"x": random(1, 3, 9, 9)}
    model = make_model("c = Conv(x, w, b) y = Reshape(c, shape)", inputs | weights, weights)
    artifact = on_target.compile(model)
    assert_close(on_target.run(artifact, inputs), reference(model, inputs))
    inputs["w"] = random(5, 3, 3, 3, seed=1)
    assert_close(on_target.run(artifact, inputs, program="weft-run"), reference(model, inputs))

    model.ir_version = 3
    assert "no input 'w'" in on_target.refusal(
        "run", on_target.save(model), "--input", on_target.save_arrays(inputs)
    )


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "float16", "int64", "uint64"])
def test_every_type_is_moved_and_converted(on_target, dtype):
    values = {"int64": [-(2**40), 2**33], "uint64": [2**63, 2**33]}.get(dtype, [100, 0])
    inputs = {"x": np.array([*values, 1, 0, 77] * 7).reshape(5, 7).astype(dtype)}
    inputs["i"] = np.array([-1, 0, 3])
    body = """g = Gather(x, i) t = Transpose(g) y = Concat<axis=1>(t, t)
              f = Cast<to=1>(y) z = CastLike(f, x)"""
    actual = on_target.run(make_model(body, inputs, outputs="yfz"), inputs)
    y = np.tile(inputs["x"][inputs["i"]].T, 2)
    assert_close(actual, {"y": y, "f": y.astype("f"), "z": y}, 0)


def test_64_bit_arithmetic(on_target):
    a = (
        np.random.default_rng(0).integers(-(2**62), 2**62, (2, 50))
        >> np.arange(100).reshape(2, 50) % 47
    )
    body = """p = Mul(a, b) d = Sub(p, a) m = Max(d, b) n = Neg(m) y = Add(n, b)
              z = Less(a, b) q = Div(p, b) r = Mod(p, a)"""
    on_target.check(body, {"a": a[0], "b": a[1]}, outputs="yzqr")


def test_more_tensors_than_bindings(on_target):
    inputs = {name: random(3, size) for size, name in enumerate("abcdefg", 1)}
    on_target.check("y = Concat<axis=1>(a, b, c, d, e, f, g)", inputs)
