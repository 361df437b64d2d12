"""Quantises a float model with ONNX Runtime's tools, in the three ways that people use them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from networks import image
from onnxruntime import quantization


class RandomImages:
    def __init__(self) -> None:
        self.samples: Iterator[dict[str, Any]] = (
            {name: tensor.numpy() for name, tensor in image().items()} for _ in range(8)
        )

    def get_next(self) -> dict[str, Any] | None:
        return next(self.samples, None)


def static_int8(source: Path, result: Path) -> None:
    """QuantizeLinear and DequantizeLinear around each operator of an image model."""
    quantization.quantize_static(
        source,
        result,
        RandomImages(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def dynamic_int8(source: Path, result: Path) -> None:
    """DynamicQuantizeLinear and MatMulInteger."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    quantization.quantize_dynamic(model, result, per_channel=True)


def int4_weights(source: Path, result: Path) -> None:
    """MatMulNBits, in blocks of 32."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(result), use_external_data_format=True)


# By the name of the result: the model, its file, and the way.
QUANTIZED = {
    "resnet50-int8": ("resnet50", "torchscript.onnx", static_int8),
    "minilm-int8": ("minilm-l6", "torchscript.onnx", dynamic_int8),
    "smollm2-int4": ("smollm2-cache", "dynamic.onnx", int4_weights),
}
