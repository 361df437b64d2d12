"""The PyTorch networks that are timed and tested: the benchmark suite, and a wider selection."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torchvision
from torch import nn

Inputs = dict[str, torch.Tensor]


@dataclass
class Network:
    build: Callable[[bool], nn.Module]  # The argument asks for published weights.
    inputs: Callable[..., Inputs]  # Takes a size for each symbol, and has defaults for them.
    # For the exports with dynamic axes: each input's symbols by axis, and sizes to try for them.
    symbols: dict[str, dict[int, str]] = field(default_factory=dict)
    other_sizes: dict[str, int] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=lambda: ["output"])


class FirstOutput(nn.Module):
    """Gives a transformers model positional inputs and a single tensor as its result."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *values: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.model(**dict(zip(self.names, values, strict=True)))[0]
        return result


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = [(3, 32), (32, 64), (64, 128), (128, 64), (96, 32)]
        self.stages = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(8, b), nn.SiLU())
            for a, b in sizes
        )
        self.grow = nn.ConvTranspose2d(128, 64, 2, 2)
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: torch.Tensor) -> Any:
        fine = self.stages[0](x)
        middle = self.stages[1](nn.functional.max_pool2d(fine, 2))
        x = self.stages[2](nn.functional.max_pool2d(middle, 2))
        x = self.stages[3](torch.cat([self.grow(x), middle], 1))
        x = nn.functional.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.stages[4](torch.cat([x, fine], 1)))


class Detector(nn.Module):
    """Predicts a box for each cell of one image, and suppresses those that overlap."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Sequential(
            nn.Conv2d(3, 32, 3, 2, 1), nn.SiLU(), nn.Conv2d(32, 64, 3, 2, 1), nn.SiLU()
        )
        self.head = nn.Conv2d(64, 5, 4, 4)

    def forward(self, x: torch.Tensor) -> Any:
        cells = 50 * self.head(self.cells(x))[0].flatten(1).T
        corners, scores = cells[:, :2], cells[:, 4] - cells[:, 4].mean()
        boxes = torch.cat([corners, corners + cells[:, 2:4].abs() + 1], 1)
        boxes, scores = boxes[scores > 0], scores[scores > 0]
        return boxes[torchvision.ops.nms(boxes, scores, 0.5)]


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(64, 256, 2, bidirectional=True, batch_first=True)

    def forward(self, x: torch.Tensor) -> Any:
        return self.layers(x)[0]


def image(batch: int = 1, height: int = 224, width: int = 224) -> Inputs:
    return {"pixel_values": torch.randn(batch, 3, height, width)}


def tokens(batch: int = 1, length: int = 128) -> Inputs:
    return {
        "input_ids": torch.randint(1000, 30000, (batch, length)),
        "attention_mask": torch.ones(batch, length, dtype=torch.int64),
    }


def spectrogram(batch: int = 1) -> Inputs:
    return {"input_features": torch.randn(batch, 80, 3000)}


def waveform(batch: int = 1) -> Inputs:
    return {"input_values": torch.randn(batch, 32000)}


def series(batch: int = 1, length: int = 50) -> Inputs:
    return {"series": torch.randn(batch, length, 64)}


def calibrated(model: nn.Module, size: int) -> nn.Module:
    """Measures BatchNorm statistics, without which a random network's signal dies out."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.ones_(module.bias)  # Centred on zero, each layer amplifies rounding.
    with torch.no_grad():
        model.train()(torch.randn(8, 3, size, size))
    return model


def vision(timm_name: str = "", torchvision_name: str = "", size: int = 224) -> Network:
    def build(published: bool) -> nn.Module:
        if torchvision_name and not (published and timm_name):
            return calibrated(torchvision.models.get_model(torchvision_name), size)
        import timm

        model: nn.Module = timm.create_model(timm_name, pretrained=published)
        return model if published else calibrated(model, size)

    symbols = {"pixel_values": {0: "batch"}}
    return Network(build, lambda batch=1: image(batch, size, size), symbols, {"batch": 2})


def load_transformer(hub_name: str, class_name: str, published: bool, **sizes: Any) -> Any:
    import transformers

    kind = getattr(transformers, class_name)
    if published:
        return kind.from_pretrained(hub_name, dtype=torch.float32)
    return kind(kind.config_class(**sizes))


def transformer(
    hub_name: str, class_name: str, inputs: Callable[..., Inputs], part: str = "", **sizes: Any
) -> Network:
    def build(published: bool) -> nn.Module:
        model = load_transformer(hub_name, class_name, published, **sizes)
        model.config.use_cache = False
        return FirstOutput(model.get_submodule(part), list(inputs()))

    other = {"batch": 2, "length": 37} if inputs is tokens else {"batch": 2}
    return Network(build, inputs, dict.fromkeys(inputs(), dict(enumerate(other))), other)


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
    "whisper-encoder": transformer("openai/whisper-tiny", "WhisperModel", spectrogram, "encoder"),
}

# Random weights, for the operators that the suite lacks.
SMALL = {
    "unet": Network(
        lambda _: UNet(),
        image,
        {"pixel_values": {0: "batch", 2: "height", 3: "width"}},
        {"batch": 2, "height": 36, "width": 52},
    ),
    "detector": Network(
        lambda _: Detector(),
        image,
        {"pixel_values": {2: "height", 3: "width"}},
        {"height": 160, "width": 288},
    ),
    # The current exporter cannot leave a recurrent layer's length open.
    "lstm": Network(lambda _: Recurrent(), series, {"series": {0: "batch"}}, {"batch": 3}),
}

# No rule was written for these.
WIDE = {
    "densenet121": vision(torchvision_name="densenet121"),
    "efficientnet-b0": vision(torchvision_name="efficientnet_b0"),
    "regnet-y": vision(torchvision_name="regnet_y_800mf"),
    "shufflenet-v2": vision(torchvision_name="shufflenet_v2_x1_0"),
    "swin-t": vision(torchvision_name="swin_t"),
    "inception-v3": vision("inception_v3.tv_in1k", size=299),
    "mobilevit-xs": vision("mobilevit_xs.cvnets_in1k", size=256),
    "dinov2-small": transformer("facebook/dinov2-small", "Dinov2Model", image),
    "deberta-v3": transformer(
        "microsoft/deberta-v3-xsmall",
        "DebertaV2Model",
        tokens,
        hidden_size=384,
        num_hidden_layers=12,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
    ),
    "mpnet-base": transformer("sentence-transformers/all-mpnet-base-v2", "MPNetModel", tokens),
    "wav2vec2": transformer("facebook/wav2vec2-base-960h", "Wav2Vec2ForCTC", waveform),
    "detr": transformer("facebook/detr-resnet-50", "DetrForObjectDetection", image),
}
