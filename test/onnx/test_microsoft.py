"""The com.microsoft operators, against ONNX Runtime, which defines them."""

import numpy as np
import pytest
from harness import assert_close, make_model, random, reference


def check(weft, body, inputs, weights=None, **details):
    model = make_model(body, inputs, weights, **details)
    model.opset_import.add(domain="com.microsoft", version=1)
    assert_close(weft.run(model, inputs, "--precision", "exact"), reference(model, inputs))


def test_activations_and_normalisations(on_target):
    body = """a = com.microsoft.BiasGelu(x, b) f = com.microsoft.FastGelu(a, b)
              q = com.microsoft.QuickGelu<alpha=1.5>(f)
              n, , , s = com.microsoft.SkipLayerNormalization<epsilon=0.01>(q, x, g, b, g)
              r = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.01>(n, s, g, b)
              y = SimplifiedLayerNormalization<axis=-1, epsilon=0.01>(r, g)"""
    check(on_target, body, {"x": random(2, 5, 24)}, {"b": random(24), "g": random(24, seed=1)})


@pytest.mark.parametrize(
    "attributes, half",
    [("interleaved=0", 8), ("interleaved=1, num_heads=2, rotary_embedding_dim=8", 4)],
)
def test_rotary_embedding(on_target, attributes, half):
    inputs = {"x": random(2, 3, 32), "p": np.array([[0, 1, 2], [7, 8, 4]])}
    weights = {"c": random(9, half), "s": random(9, half, seed=1)}
    check(
        on_target, f"y = com.microsoft.RotaryEmbedding<{attributes}>(x, p, c, s)", inputs, weights
    )


@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(on_target, causal):
    body = f"""y, nk, nv = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional={causal}>
               (q, k, v, b, mask, bias, pk, pv)"""
    inputs = {name: random(2, 3, 16, seed=seed) for seed, name in enumerate("qkv")}
    inputs |= {
        "pk": random(2, 2, 4, 8),
        "pv": random(2, 2, 4, 8, seed=1),
        "bias": random(1, 2, 3, 7),
    }
    inputs["mask"] = np.int32([[1] * 7, [1, 0, 0, 1, 1, 1, 1]])
    check(on_target, body, inputs, {"b": random(48)}, outputs=["y", "nk", "nv"])


@pytest.mark.parametrize("steps, past", [(5, 0), (1, 6)])
@pytest.mark.parametrize(
    "attributes", ["do_rotary=1", "do_rotary=1, local_window_size=3, softcap=2.0"]
)
def test_group_query_attention(on_target, steps, past, attributes):
    body = f"""y, nk, nv = com.microsoft.GroupQueryAttention
               <num_heads=4, kv_num_heads=2, {attributes}> (q, k, v, pk, pv, last, total, c, s)"""
    inputs = {
        "q": random(2, steps, 64),
        "k": random(2, steps, 32),
        "v": random(2, steps, 32, seed=1),
    }
    inputs |= {"pk": random(2, 2, past, 16), "pv": random(2, 2, past, 16, seed=1)}
    inputs |= {"last": np.int32([steps + past - 1] * 2), "total": np.array(steps + past, np.int32)}
    weights = {"c": random(9, 8), "s": random(9, 8, seed=1)}
    check(on_target, body, inputs, weights, outputs=["y", "nk", "nv"])


@pytest.mark.parametrize("zero_points", ["", ", z"])
def test_matmul_of_four_bit_weights(on_target, zero_points):
    generator = np.random.default_rng(0)
    weights = {"b": generator.integers(0, 256, (7, 3, 16), np.uint8), "s": random(7, 3)}
    weights["z"] = generator.integers(0, 256, (7, 2), np.uint8)
    body = f"y = com.microsoft.MatMulNBits<K=90, N=7, bits=4, block_size=32>(x, b, s{zero_points})"
    check(on_target, body, {"x": random(2, 3, 90)}, weights)


def test_group_query_attention_appends_to_a_cache(on_target):
    body = """y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>
              (q, k, v, pk, pv, last, total)"""
    inputs = {"q": random(1, 3, 64), "k": random(1, 3, 32), "v": random(1, 3, 32, seed=1)}
    inputs |= {"last": np.int32([2]), "total": np.array(3, np.int32)}
    past = dict.fromkeys(["pk", "pv"], random(1, 2, 0, 16))
    symbols = dict.fromkeys(past, (1, 2, "past", 16))
    model = make_model(body, inputs | past, outputs=["y", "nk", "nv"], symbols=symbols)
    model.opset_import.add(domain="com.microsoft", version=1)
    expected = {"y": reference(model, inputs | past)["y"]}
    assert_close(on_target.run(model, inputs, "--cache", "p?"), expected)
    assert "cannot be a cache" in on_target.refusal("inspect", "model.onnx", "--cache", "k")
