"""Exports the benchmark suite to ONNX, each model beside an .npz of sample inputs.

Weights are the published ones. Where the hub does not serve them, or with --random, the network
keeps its seeded random initialisation, and a file named `random` in its folder says so.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

Inputs = dict[str, torch.Tensor]


@dataclass
class Network:
    build: Callable[[bool], torch.nn.Module]  # The argument asks for published weights.
    inputs: Callable[[], Inputs]


class FirstOutput(torch.nn.Module):
    """Gives a transformers model positional inputs and a single tensor as its result."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *values: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.model(**dict(zip(self.names, values, strict=True)))[0]
        return result


def image() -> Inputs:
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


def tokens(batch: int = 1, length: int = 128) -> Inputs:
    return {
        "input_ids": torch.randint(1000, 30000, (batch, length)),
        "attention_mask": torch.ones(batch, length, dtype=torch.int64),
    }


def audio() -> Inputs:
    return {"input_features": torch.randn(1, 80, 3000)}


def calibrated(model: torch.nn.Module) -> torch.nn.Module:
    """Measures BatchNorm statistics, without which a random network's signal dies out."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            torch.nn.init.ones_(module.bias)  # Centred on zero, each layer amplifies rounding.
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model


def vision(hub_name: str, torchvision_name: str) -> Network:
    def build(published: bool) -> torch.nn.Module:
        if published:
            import timm

            model: torch.nn.Module = timm.create_model(hub_name, pretrained=True)
            return model
        import torchvision

        return calibrated(torchvision.models.get_model(torchvision_name))

    return Network(build, image)


def transformer(
    hub_name: str, class_name: str, inputs: Callable[[], Inputs], part: str = "", **sizes: int
) -> Network:
    def build(published: bool) -> torch.nn.Module:
        import transformers

        kind = getattr(transformers, class_name)
        model = kind.from_pretrained(hub_name) if published else kind(kind.config_class(**sizes))
        model.config.use_cache = False
        return FirstOutput(model.get_submodule(part), list(inputs()))

    return Network(build, inputs)


SUITE = {
    "resnet50": vision("resnet50.a1_in1k", "resnet50"),
    "mobilenetv2": vision("mobilenetv2_100.ra_in1k", "mobilenet_v2"),
    "convnext-t": vision("convnext_tiny.fb_in1k", "convnext_tiny"),
    "vit-b16": transformer("google/vit-base-patch16-224", "ViTForImageClassification", image),
    "bert-base": transformer("google-bert/bert-base-uncased", "BertModel", tokens),
    "minilm-l6": transformer(
        "sentence-transformers/all-MiniLM-L6-v2",
        "BertModel",
        tokens,
        hidden_size=384,
        num_hidden_layers=6,
        intermediate_size=1536,
    ),
    "distilgpt2": transformer("distilbert/distilgpt2", "GPT2LMHeadModel", tokens, n_layer=6),
    "whisper-encoder": transformer("openai/whisper-tiny", "WhisperModel", audio, "encoder"),
}
HUB_FILE = "minilm-hub"  # The hub's own ONNX file, with dynamic batch and length.


def export(name: str, folder: Path, random: bool) -> None:
    torch.manual_seed(0)
    network = SUITE[name]
    try:
        model = network.build(not random)
    except OSError as error:
        print(f"{name}: no published weights ({type(error).__name__}); using random ones")
        model, random = network.build(False), True
    if random:
        (folder / "random").touch()
    inputs = network.inputs()
    # OpenVINO refuses some files from the current exporter, and then gets the TorchScript one.
    for file, current in (("torchscript.onnx", False), ("model.onnx", True)):
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            folder / file,
            input_names=list(inputs),
            output_names=["output"],
            dynamo=current,
            verbose=False,
        )
    save_inputs(folder, inputs)


def download(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    torch.manual_seed(0)
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder)
    save_inputs(folder, tokens() | {"token_type_ids": torch.zeros(1, 128, dtype=torch.int64)})


def save_inputs(folder: Path, inputs: Inputs) -> None:
    np.savez(folder / "inputs.npz", allow_pickle=False, **{k: v.numpy() for k, v in inputs.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=[*SUITE, HUB_FILE])
    parser.add_argument("--random", action="store_true", help="download nothing")
    arguments = parser.parse_args()
    for name in arguments.models:
        folder = arguments.folder / name
        if (folder / "inputs.npz").exists():  # Written last, so the export is whole.
            continue
        folder.mkdir(parents=True, exist_ok=True)
        if name == HUB_FILE:
            download(folder)
        else:
            export(name, folder, arguments.random)


if __name__ == "__main__":
    main()
