"""Exports networks to ONNX, each in a folder beside an .npz of sample inputs.

model.onnx comes from PyTorch's current exporter, and torchscript.onnx from the older one.
dynamic.onnx and dynamic_torchscript.onnx have dynamic axes, which other_inputs.npz tries.

Weights are the published ones. Where the hub does not serve them, or with --random, the network
keeps its seeded random initialisation, and a file named `random` in its folder says so.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from decoders import DECODERS
from networks import SMALL, SUITE, WIDE, Inputs, Network, tokens
from quantize import QUANTIZED

NETWORKS = SUITE | SMALL | DECODERS | WIDE
FILES = ["torchscript.onnx", "model.onnx", "dynamic_torchscript.onnx", "dynamic.onnx"]
# The hub's own ONNX files of MiniLM, with dynamic batch and length.
HUB_FILES = {"minilm-hub": "onnx/model.onnx", "minilm-hub-int8": "onnx/model_quantized.onnx"}


def build(network: Network, folder: Path, random: bool) -> torch.nn.Module:
    torch.manual_seed(0)
    try:
        model = network.build(not random)
    except OSError as error:
        print(f"{folder.name}: no published weights ({type(error).__name__}); using random ones")
        model, random = network.build(False), True
    if random:
        (folder / "random").touch()
    return model.eval()


def export_file(network: Network, model: torch.nn.Module, path: Path) -> None:
    is_current = "torchscript" not in path.name
    # An exporter takes an extent of 1 for a constant, so dynamic axes are traced at other sizes.
    inputs = network.inputs(**network.other_sizes) if "dynamic" in path.name else network.inputs()
    axes: dict[str, Any] = {}
    if "dynamic" in path.name and is_current:
        shapes = tuple(network.symbols[name] for name in inputs)
        axes["dynamic_shapes"] = (shapes,) if hasattr(model, "names") else shapes
    elif "dynamic" in path.name:
        axes["dynamic_axes"] = network.symbols
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=network.outputs,
        dynamo=is_current,
        verbose=False,
        **axes,
    )


def save_inputs(path: Path, inputs: Inputs) -> None:
    np.savez(path, allow_pickle=False, **{name: x.numpy() for name, x in inputs.items()})


def export(name: str, root: Path, files: list[str], random: bool) -> None:
    """Makes those of a model's files that are missing. A file's marker says that it is whole."""
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    wanted = files if name in NETWORKS else ["model.onnx"]
    missing = [file for file in wanted if not (folder / f".{file}").exists()]
    if not missing:
        return
    torch.manual_seed(0)
    if name in HUB_FILES:
        from huggingface_hub import hf_hub_download

        shutil.copy(
            hf_hub_download("Xenova/all-MiniLM-L6-v2", HUB_FILES[name]), folder / "model.onnx"
        )
        types = {"token_type_ids": torch.zeros(1, 128, dtype=torch.int64)}
        save_inputs(folder / "inputs.npz", tokens() | types)
    elif name in QUANTIZED:
        source, file, quantize = QUANTIZED[name]
        export(source, root, [file], random)
        quantize(root / source / file, folder / "model.onnx")
        for shared in {"inputs.npz", "random"} & {path.name for path in (root / source).iterdir()}:
            shutil.copy(root / source / shared, folder)
    else:
        network = NETWORKS[name]
        model = build(network, folder, random)
        save_inputs(folder / "inputs.npz", network.inputs())
        save_inputs(folder / "other_inputs.npz", network.inputs(**network.other_sizes))
        for file in missing:
            export_file(network, model, folder / file)
    for file in missing:
        (folder / f".{file}").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=[*NETWORKS, *HUB_FILES, *QUANTIZED])
    parser.add_argument("--files", nargs="+", choices=FILES, help="default: all that tests need")
    parser.add_argument("--random", action="store_true", help="download nothing")
    arguments = parser.parse_args()
    for name in arguments.models:
        files = arguments.files or (FILES[:2] if name in WIDE else FILES)
        export(name, arguments.folder, files, arguments.random)


if __name__ == "__main__":
    main()
