"""Times single large kernels, and a decoder, on Vulkan beside PyTorch on the same card."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from compare import print_row
from export import NETWORKS, export
from gpu import SECONDS, in_graph
from rival import PROMPT, TOKENS, median_ms

ROWS = "float[32768, 2048] x"
MEMORY_BOUND = {
    "Relu": f"({ROWS}) => (y) {{ y = Relu(x) }}",
    "Softmax": f"({ROWS}) => (y) {{ y = Softmax(x) }}",
    "LayerNormalization": f"({ROWS}, float[2048] g) => (y) {{ y = LayerNormalization(x, g) }}",
}
PRODUCT = "(float16[4096, 4096] a, float16[4096, 4096] b) => (y) { y = MatMul(a, b) }"


def weft_ms(weft: Path, graph: str, inputs: dict[str, torch.Tensor], folder: Path) -> float:
    model = folder / "model.onnxtxt"
    model.write_text(f'<ir_version: 10, opset_import: ["" : 21]> kernel {graph}')
    arrays = {name: x.cpu().numpy() for name, x in inputs.items()}
    np.savez(folder / "inputs.npz", allow_pickle=False, **arrays)
    command: list[Any] = [weft, "bench", model, "--target", "vulkan", "--on-device", "--json"]
    command += ["--input", folder / "inputs.npz", "--seconds", str(SECONDS)]
    return float(json.loads(subprocess.check_output(command))["median_ms"])


def decoding_ms(weft: Path, models: Path, folder: Path) -> tuple[float, float]:
    name = "distilgpt2-cache"
    export(name, models, ["dynamic.onnx"], random=True)
    command: list[Any] = [weft, "compile", models / name / "dynamic.onnx", "-o", folder / "g.weft"]
    subprocess.run([*command, "--target", "vulkan", "--cache", "past_key_values.*"], check=True)
    command = [weft.with_name("example-generate"), folder / "g.weft", TOKENS, *PROMPT]
    notes = subprocess.run(list(map(str, command)), check=True, capture_output=True).stderr
    network: Any = NETWORKS[name].build(False).eval().cuda().model

    def generate() -> None:
        tokens, cache = torch.tensor([PROMPT]).cuda(), None
        for _ in range(TOKENS):
            result = network(tokens, past_key_values=cache, use_cache=True)
            tokens, cache = result.logits[:, -1:].argmax(2), result.past_key_values
            tokens.item()

    return 1e3 / float(notes.split()[1]), median_ms(generate, 0) / TOKENS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default="build/bin/weft")
    parser.add_argument("--folder", type=Path, required=True, help="for the random-weight models")
    arguments = parser.parse_args()
    print_row(torch.cuda.get_device_name(), "weft ms", "against", "its ms", "speed")
    print_row(*["---"] * 5)

    def report(case: str, rival: str, own: float, other: float) -> None:
        print_row(case, f"{own:.3g}", rival, f"{other:.3g}", f"{other / own:.2f}x")

    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder = Path(scratch)
        a, b = torch.randn(2, 4096, 4096).half().cuda()
        own = weft_ms(arguments.weft, PRODUCT, {"a": a, "b": b}, folder)
        report("4096-cubed float16", "cuBLAS", own, median_ms(in_graph(lambda: a @ b), SECONDS))
        x, y = torch.randn(2, 32768, 2048).cuda()
        for name, graph in MEMORY_BOUND.items():
            own = weft_ms(arguments.weft, graph, {"x": x}, folder)
            report(
                f"{name}, 256 MB", "a copy", own, median_ms(in_graph(lambda: y.copy_(x)), SECONDS)
            )
        times = decoding_ms(arguments.weft, arguments.folder, folder)
        report("DistilGPT-2, a token", "eager PyTorch", *times)


if __name__ == "__main__":
    main()
