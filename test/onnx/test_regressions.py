"""The smallest forms of the faults that random graphs and fuzzing have found."""

import numpy as np
import pytest
from harness import MATRIX_UNIT, assert_close, make_model, random, reference

SPECIAL = np.array([np.inf, -np.inf, np.nan, -0.0, 1.5], np.float32)
PADDED = "Conv<pads=[1, 0, 2, 0], strides=[2, 1]>(x, w)"
CASES = {
    "clip_has_finite_default_bounds": ("y = Clip(x)", {"x": SPECIAL}, {}, {}),
    "sign_of_negative_zero": ("s = Sign(x) y = Reciprocal(s)", {"x": SPECIAL}, {}, {}),
    "a_value_less_itself": ("y = Sub(x, x)", {"x": SPECIAL}, {}, {}),
    "an_empty_constant_with_long_axes": (
        "y = GatherElements<axis=1>(x, i)",
        {"x": random(200, 4, 0)},
        {"i": np.zeros((200, 3, 0), np.int64)},
        {},
    ),
    "a_result_that_turns_out_constant": (
        "s = Identity(x) t = Transpose(s) u = Transpose(t) y = Equal(u, x)",
        {"x": np.arange(600).reshape(20, 30)},
        {},
        {},
    ),
    "an_empty_product": (
        "y = MatMul(x, w)",
        {"x": random(3, 0), "w": random(0, 0)},
        {},
        {"x": ["n", 0]},
    ),
    "rows_that_are_a_quotient": (
        f"y = {PADDED}",
        {"x": random(7, 7, 4, 8), "w": random(5, 7, 3, 1)},
        {},
        {"x": [7, 7, "h", 8]},
    ),
    "rows_whose_padding_is_simplified": (
        "y = Conv<pads=[0, 2, 0, 1], strides=[1, 2]>(x, w)",
        {"x": random(16, 4, 1, 9), "w": random(2, 4, 1, 3)},
        {},
        {"x": [16, 4, 1, "w"]},
    ),
    "a_symbolic_window": (
        f"y = {PADDED}",
        {"x": random(1, 16, 3, 5), "w": random(2, 16, 3, 1)},
        {},
        {"w": [2, 16, "k", 1]},
    ),
    "many_wide_divisions": ("y = NonZero(x)", {"x": np.round(random(3, 3, 7, 5))}, {}, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_regression(on_target, name):
    body, inputs, weights, symbols = CASES[name]
    model = make_model(body, inputs, weights, symbols=symbols)
    assert_close(on_target.run(model, inputs), reference(model, inputs))


def test_a_matrix_tile_of_one_column(weft):
    """With one row, the variant for few rows has one column too."""
    inputs = {"q": random(5, 4), "k": random(4, 33), "v": random(33, 5)}
    symbols = {"q": ["n", 4], "k": [4, "keys"], "v": ["keys", "n"]}
    model = make_model("s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)", inputs, symbols=symbols)
    assert "amx-bf16" in weft.call("inspect", weft.save(model), "--cpu", "x86-64-amx")
    inputs |= {"q": random(1, 4), "v": random(33, 1)}
    assert_close(weft.run(model, inputs, *MATRIX_UNIT), reference(model, inputs), 3e-5)


def test_a_branch_whose_result_turns_out_constant(on_target):
    inputs = {"x": np.arange(600).reshape(20, 30), "c": np.array(True)}
    body = """y = If(c) <
        then_branch = yes () => (a) { t = Transpose(x) u = Transpose(t) a = Equal(u, x) },
        else_branch = no () => (b) { n = Neg(x) b = Equal(n, x) }>"""
    assert on_target.run(make_model(body, inputs), inputs)["y"].all()
