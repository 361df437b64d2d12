import re

from harness import assert_close, make_model, random, reference

INPUTS = {"x": random(70, 96)}
MODEL = make_model(
    "h = MatMul(x, v) y = MatMul(h, w)", INPUTS, {"v": random(96, 80), "w": random(80, 48)}
)


def test_tuning_writes_a_file_that_compiles(on_device):
    model = on_device.save(MODEL)
    printed = on_device.call("tune", model, "--seconds", 4, "-o", "plans", *on_device.options)
    before, after, count = re.fullmatch(
        r"(\S+) ms by default, and (\S+) ms with (\d) .*\n", printed
    ).groups()
    assert float(after) <= float(before)
    assert (on_device.folder / "plans").read_text().count("plan ") == int(count)
    assert_close(on_device.run(model, INPUTS, "--tuning", "plans"), reference(MODEL, INPUTS), 1e-4)


def test_a_plan_is_followed_where_it_fits(weft):
    (weft.folder / "plans").write_text(
        'plan "cpu f32 1x70x80x96 depth 96 by weights" plain tile [3, 16, 1] splits 1\n'
        'plan "cpu f32 1x70x48x80 depth 80 by weights" plain tile [900, 7, 1] splits 1\n'
    )
    options = ["--cpu", "x86-64-v3", "--tuning", "plans", "--stop-after", "pack_operands"]
    weft.call("compile", weft.save(MODEL), "-o", "model.wir", *options)
    text = (weft.folder / "model.wir").read_text()
    assert "tile [3, 16, 1]" in text
    assert "tile [900" not in text


def test_a_damaged_plan_is_refused(weft):
    (weft.folder / "plans").write_text('\nplan "cpu" plain tile [3, 16] splits 1\n')
    message = weft.refusal("compile", weft.save(MODEL), "-o", "a.weft", "--tuning", "plans")
    assert "plans: line 2: a tile has three sizes" in message
