"""Published models, which `tools/dev test --full` exports to $WEFT_MODELS."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, reference

pytestmark = pytest.mark.full
MODELS = Path(os.environ.get("WEFT_MODELS", ""))


@pytest.mark.parametrize(
    "name",
    [
        "resnet50",
        "mobilenetv2",
        "convnext-t",
        "vit-b16",
        "bert-base",
        "minilm-l6",
        "minilm-hub",
        "distilgpt2",
        "whisper-encoder",
    ],
)
def test_matches_onnx_runtime(on_target, name):
    model = MODELS / name / "model.onnx"
    inputs = dict(np.load(MODELS / name / "inputs.npz"))
    expected = reference(model, inputs)
    assert_close(on_target.run(model, inputs, "--precision", "exact"), expected)
    artifact = on_target.compile(model, "--precision", "exact")
    assert_close(on_target.run(artifact, inputs, program="weft-run"), expected)
    artifact.unlink()


@pytest.mark.parametrize("rest, part", [("cpu", "vulkan:0"), ("vulkan", "vulkan:1")])
@pytest.mark.parametrize(
    "name, glob", [("resnet50", "node_Conv_8[0-3]*"), ("bert-base", "node_MatMul_[12]??")]
)
def test_a_split_model_matches_the_whole(weft, name, glob, rest, part):
    model = MODELS / name / "model.onnx"
    inputs = dict(np.load(MODELS / name / "inputs.npz"))
    split = ["--precision", "exact", "--target", rest, "--place", f"{glob}={part}"]
    assert_close(weft.run(model, inputs, *split), weft.run(model, inputs, "--precision", "exact"))


def test_one_minilm_artifact_serves_every_batch_and_length(on_target):
    model = MODELS / "minilm-hub/model.onnx"
    artifact = on_target.compile(model, "--precision", "exact")
    generator = np.random.default_rng(0)
    for batch, length in [
        (1, 1),
        (2, 2),
        (3, 7),
        (4, 31),
        (5, 77),
        (6, 16),
        (7, 9),
        (8, 64),
        (1, 512),
    ]:
        lengths = generator.integers(1, length + 1, (batch, 1))
        inputs = {
            "input_ids": generator.integers(1000, 30000, (batch, length)),
            "attention_mask": (np.arange(length) < lengths).astype(np.int64),
            "token_type_ids": generator.integers(0, 2, (batch, length)),
        }
        assert_close(on_target.run(artifact, inputs, program="weft-run"), reference(model, inputs))
