"""Functions, branches, loops and extents that depend on data, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from harness import assert_close, make_model, random, reference


def serves(weft, model, *cases):
    """One artifact must be right for every set of inputs."""
    artifact = weft.compile(model, "--precision", "exact")
    for inputs in cases:
        assert_close(weft.run(artifact, inputs), reference(model, inputs))


def test_local_function_with_attributes(on_target):
    inputs = {"x": random(3, 5)}
    model = make_model("a = own.Leak<slope=0.5>(x) y = own.Leak(a)", inputs)
    model.opset_import.add(domain="own", version=1)
    text = """<domain: "own", opset_import: ["" : 21]>
              Leak<slope>(x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }"""
    model.functions.append(onnx.parser.parse_function(text))
    serves(on_target, model, inputs)


def test_a_function_that_calls_itself_is_refused(weft):
    model = make_model("y = own.Again(x)", {"x": random(3)})
    text = '<domain: "own", opset_import: ["own" : 1]> Again(x) => (y) { y = own.Again(x) }'
    model.functions.append(onnx.parser.parse_function(text))
    assert "nest more than 32 deep" in weft.refusal("inspect", weft.save(model))


def test_branch_on_data(on_target):
    body = """s = ReduceSum<keepdims=0>(x) c = Less(s, zero)
              y = If(c) <then_branch = yes () => (float[] a) { a = MatMul(x, w) },
                         else_branch = no () => (float[] b) { b = Neg(x) }>"""
    x = np.abs(random(3, 8))
    weights = {"w": random(8, 8), "zero": np.float32(0)}
    model = make_model(body, {"x": x}, weights, symbols={"x": ["n", 8]})
    serves(on_target, model, {"x": x}, {"x": -x[:2]})


def test_loop_that_stops_early_and_scans(on_target):
    body = """last, y = Loop(most, go, x) <body = step (int64 i, bool c, float[4] v)
                => (bool again, float[4] next, float[4] seen) {
                  next = Add(v, v) seen = Neg(next)
                  s = ReduceSum<keepdims=0>(next) again = Less(s, top)
              }>"""
    inputs = {"x": np.float32([1, 2, 3, 4]), "most": np.array(20)}
    model = make_model(body, inputs, {"go": True, "top": np.float32(1000)}, outputs=["last", "y"])
    serves(on_target, model, inputs, inputs | {"most": np.array(3)})


@pytest.mark.parametrize("layer, gates", [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layer_of_any_length(on_target, layer, gates):
    def inputs(steps, lengths):
        return {"x": random(steps, len(lengths), 6), "lengths": np.int32(lengths)}

    body = f'y, h = {layer}<hidden_size=10, direction="bidirectional">(x, w, r, b, lengths)'
    weights = {"w": random(2, gates * 10, 6), "r": random(2, gates * 10, 10) / 4}
    weights["b"] = random(2, gates * 20)
    symbols = {"x": ["steps", "batch", 6], "lengths": ["batch"]}
    model = make_model(body, inputs(1, [1]), weights, outputs="yh", symbols=symbols)
    serves(on_target, model, inputs(1, [1]), inputs(17, [17, 3, 9]))


def test_extents_that_depend_on_data(on_target):
    body = """e = Exp(x) big = Greater(x, zero) at = NonZero(big) i = Squeeze(at, first)
              kept = Gather(e, i) s = Softmax(kept) u = Unique(s) y = Concat<axis=0>(u, e)"""
    weights = {"zero": np.float32(0), "first": [0]}
    model = make_model(body, {"x": random(1)}, weights, symbols={"x": ["n"]})
    serves(on_target, model, {"x": random(9)}, {"x": np.float32([-1, 2, 2])}, {"x": random(300)})


@pytest.mark.parametrize("length", [1, 17, 4500])
def test_scan_and_sort_of_any_length(on_target, length):
    body = "y = CumSum<reverse=1>(x, axis) v, i = TopK(x, k)"
    x = (random(2, length) * 5).astype(np.int32)
    weights = {"axis": np.array(1), "k": [min(length, 40)]}
    serves(on_target, make_model(body, {"x": x}, weights, "yvi", symbols={"x": [2, "n"]}), {"x": x})


def test_resize_of_any_size(on_target):
    body = 'a = Resize<mode="linear">(x, , scales) y = ConvTranspose<strides=[2,2]>(a, w)'
    weights = {"scales": np.float32([1, 1, 2, 1.5]), "w": random(3, 5, 3, 3)}
    model = make_model(body, {"x": random(1)}, weights, symbols={"x": [1, 3, "h", "w"]})
    serves(on_target, model, {"x": random(1, 3, 4, 6)}, {"x": random(1, 3, 9, 2)})


def test_routines_survive_as_text(weft):
    inputs = {"x": random(30)}
    model = make_model("y = Unique(x)", inputs)
    weft.call("compile", weft.save(model), "--stop-after", "fuse_kernels", "-o", "model.wir")
    assert_close(weft.run("model.wir", inputs), reference(model, inputs))


def test_extents_that_the_data_decides(on_target):
    """As in speech synthesis, where predicted durations give the length of the result."""
    body = """a = Abs(x) d = ReduceSum<keepdims=0>(a) n = Cast<to=7>(d) steps = Range(zero, n, one)
        start = ArgMax(x) tail = Slice(x, start, end) count = Unsqueeze(n, first)
        shape = Concat<axis=0>(count, two) grid = Expand(d, shape)"""
    weights = {"zero": 0, "one": 1, "end": [2**63 - 1], "first": [0], "two": [2]}
    model = make_model(body, {"x": random(20)}, weights, ["steps", "tail", "grid"])
    serves(on_target, model, {"x": random(20)}, {"x": random(20, seed=1) * 9})


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_with_samples_by_their_size(on_target, mode):
    inputs = {"x": random(1, 3, 20, 24), "images": np.zeros(3, np.int64)}
    inputs["regions"] = np.float32([[1, 2, 18, 9], [3, 3, 4, 4.5], [-2, 0, 23, 19]])
    body = f'y = RoiAlign<output_height=2, output_width=3, mode="{mode}">(x, regions, images)'
    serves(on_target, make_model(body, inputs), inputs)


@pytest.mark.parametrize("found", ["NonZero(x)", "Cast<to=7>(all)"])
def test_branches_whose_results_differ_in_shape(on_target, found):
    """Detectors skip their last steps when nothing is found."""
    body = f"""most = ReduceMax<keepdims=0>(x) c = Greater(most, zero) all = Unsqueeze(x, first)
        y = If(c) <then_branch = a () => (p) {{ p = {found} }},
                   else_branch = b () => (q) {{ q = Identity(none) }}>"""
    weights = {"zero": np.float32(0), "first": [0], "none": np.zeros((1, 0), np.int64)}
    model = make_model(body, {"x": random(4)}, weights)
    serves(on_target, model, {"x": np.float32([1, 0, 3, 0])}, {"x": np.float32([-1, 0, 0, 0])})


def test_a_scatter_of_weights_happens_at_compile_time(on_target):
    inputs = {"x": random(300)}
    weights = {"mask": random(300, seed=1), "at": [[3], [299]], "new": np.float32([5, 6])}
    model = make_model("m = ScatterND(mask, at, new) y = Add(x, m)", inputs, weights)
    serves(on_target, model, inputs)
    assert "scatter" not in on_target.call("inspect", "model.weft")
