"""Whole models, which `tools/dev test --full` exports to $WEFT_MODELS."""

import os
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from harness import assert_close, reference, relative_error

pytestmark = pytest.mark.full
MODELS = Path(os.environ.get("WEFT_MODELS", ""))
SUITE = "resnet50 mobilenetv2 convnext-t vit-b16 bert-base minilm-l6 distilgpt2 whisper-encoder"
OTHERS = "unet detector lstm distilgpt2-cache smollm2-cache whisper-decoder"
WIDE = """densenet121 efficientnet-b0 regnet-y shufflenet-v2 swin-t inception-v3 mobilevit-xs
    dinov2-small deberta-v3 mpnet-base wav2vec2 detr"""
FIXED = ["model.onnx", "torchscript.onnx"]
DYNAMIC = ["dynamic.onnx", "dynamic_torchscript.onnx"]
# The limit of the default precision.
HIGH = 1e-4


def load_inputs(name, file="inputs.npz"):
    return dict(np.load(MODELS / name / file))


@pytest.mark.parametrize("name", [*SUITE.split(), "minilm-hub"])
def test_the_suite_is_exact(on_target, name):
    model, inputs = MODELS / name / "model.onnx", load_inputs(name)
    expected = reference(model, inputs)
    artifact = on_target.compile(model, "--precision", "exact")
    assert_close(on_target.run(artifact, inputs, program="weft-run"), expected)
    artifact.unlink()


@pytest.mark.parametrize("precision, limit", [("high", HIGH), ("fast", 2e-2)])
@pytest.mark.parametrize("name", SUITE.split())
def test_the_suite_keeps_its_limits_on_a_matrix_unit(with_tiles, name, precision, limit):
    model, inputs = MODELS / name / "model.onnx", load_inputs(name)
    actual = with_tiles.run(model, inputs, "--precision", precision)
    assert_close(actual, reference(model, inputs), limit)


@pytest.mark.parametrize(
    "name, file",
    [(name, file) for name in (SUITE + " " + OTHERS).split() for file in FIXED + DYNAMIC]
    + [(name, file) for name in WIDE.split() for file in FIXED],
)
def test_matches_onnx_runtime(on_device, name, file):
    model = MODELS / name / file
    inputs = load_inputs(name, "other_inputs.npz" if file in DYNAMIC else "inputs.npz")
    assert_close(on_device.run(model, inputs), reference(model, inputs), HIGH)


@pytest.mark.parametrize(
    "name, original",
    [
        ("resnet50-int8", "resnet50/model.onnx"),
        ("minilm-int8", "minilm-l6/model.onnx"),
        ("minilm-hub-int8", "minilm-hub/model.onnx"),
        ("smollm2-int4", "smollm2-cache/dynamic.onnx"),
    ],
)
def test_a_quantised_model_is_as_close_to_the_original(on_device, name, original):
    model, inputs = MODELS / name / "model.onnx", load_inputs(name)
    output, wanted = next(iter(reference(MODELS / original, inputs).items()))
    allowed = 1.1 * relative_error(reference(model, inputs)[output], wanted)
    artifact = on_device.compile(model)
    assert relative_error(on_device.run(artifact, inputs)[output], wanted) <= allowed
    stored = sum(path.stat().st_size for path in model.parent.glob("model.onnx*"))
    assert artifact.stat().st_size < 1.7 * stored
    artifact.unlink()


def greedy_tokens(model, prompt, count):
    session = onnxruntime.InferenceSession(model)
    pasts = [value for value in session.get_inputs() if value.name.startswith("past")]
    cache = [np.zeros((1, past.shape[1], 0, past.shape[3]), np.float32) for past in pasts]
    tokens = list(prompt)
    for _ in range(count):
        held = cache[0].shape[2]
        inputs = {
            "input_ids": np.array([tokens[held:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(held, len(tokens))[None],
        }
        inputs |= {past.name: array for past, array in zip(pasts, cache, strict=True)}
        logits, *cache = session.run(None, inputs)
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize(
    "file",
    [f"{name}-cache/{file}" for name in ["distilgpt2", "smollm2"] for file in DYNAMIC]
    + ["smollm2-int4/model.onnx"],
)
def test_greedy_tokens_are_identical(on_device, file):
    prompt = [464, 3290, 318, 257, 845]
    artifact = on_device.compile(MODELS / file, "--cache", "past_key_values.*")
    printed = on_device.call(artifact, 32, *prompt, program="example-generate")
    artifact.unlink()
    assert [int(token) for token in printed.split()] == greedy_tokens(MODELS / file, prompt, 32)


@pytest.mark.parametrize("rest, part", [("cpu", "vulkan:0"), ("vulkan", "vulkan:1")])
@pytest.mark.parametrize(
    "name, glob", [("resnet50", "node_Conv_8[0-3]*"), ("bert-base", "node_MatMul_[12]??")]
)
def test_a_split_model_matches_the_whole(weft, name, glob, rest, part):
    model, inputs = MODELS / name / "model.onnx", load_inputs(name)
    split = ["--precision", "exact", "--target", rest, "--place", f"{glob}={part}"]
    assert_close(weft.run(model, inputs, *split), weft.run(model, inputs, "--precision", "exact"))


def test_one_minilm_artifact_serves_every_batch_and_length(on_target):
    model = MODELS / "minilm-hub/model.onnx"
    artifact = on_target.compile(model, "--precision", "exact")
    generator = np.random.default_rng(0)
    sizes = [(1, 1), (2, 2), (3, 7), (4, 31), (5, 77), (6, 16), (7, 9), (8, 64), (1, 512)]
    for batch, length in sizes:
        lengths = generator.integers(1, length + 1, (batch, 1))
        inputs = {
            "input_ids": generator.integers(1000, 30000, (batch, length)),
            "attention_mask": (np.arange(length) < lengths).astype(np.int64),
            "token_type_ids": generator.integers(0, 2, (batch, length)),
        }
        assert_close(on_target.run(artifact, inputs, program="weft-run"), reference(model, inputs))
