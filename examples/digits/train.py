"""Trains digits.onnx, and saves three.npz, an image that training never saw.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository, CC BY 4.0). Needs tools/bench/requirements.txt.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
HELD_OUT = 300


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 4 * 4, 10)),
    )
    optimizer = torch.optim.Adam(network.parameters())
    for _ in range(30):
        for batch in torch.randperm(len(images) - HELD_OUT).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()

    network = nn.Sequential(network, nn.Softmax(dim=1)).eval()
    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    print(f"held-out accuracy: {(network(images).argmax(1) == labels).float().mean():.1%}")
    model = torch.onnx.export(
        network,
        (images[:2],),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "batch"},),
    ).model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # These hold stack traces.
    onnx.save(model, HERE / "digits.onnx")
    np.savez(HERE / "three.npz", image=images[labels == 3][:1].numpy())


if __name__ == "__main__":
    main()
