"""Decoders with their key-value caches as inputs and outputs, named as on the Hugging Face hub."""

from typing import Any

import torch
from networks import Inputs, Network, load_transformer


class WithCache(torch.nn.Module):
    """Takes the named inputs, and then a key and a value for each layer."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        from transformers import DynamicCache, EncoderDecoderCache

        past = values[len(self.names) :]
        own = DynamicCache()
        for index, (keys, held) in enumerate(zip(past[::2], past[1::2], strict=True)):
            own.update(keys[:, :, :0], held[:, :, :0], index)
            own.layers[index].keys, own.layers[index].values = keys, held
        arguments: dict[str, Any] = dict(zip(self.names, values, strict=False))
        arguments["past_key_values"] = own
        if self.model.config.is_encoder_decoder:
            arguments["past_key_values"] = EncoderDecoderCache(own, DynamicCache())
            arguments["encoder_outputs"] = (arguments.pop("encoder_hidden_states"),)
            arguments["decoder_input_ids"] = arguments.pop("input_ids")
            arguments["decoder_attention_mask"] = arguments.pop("attention_mask")
            arguments["decoder_position_ids"] = arguments.pop("position_ids")
        logits = self.model(**arguments, use_cache=True).logits
        return logits, *(tensor for layer in own.layers for tensor in (layer.keys, layer.values))


def decoder(
    hub_name: str, class_name: str, layers: int, heads: int, encoded: int = 0, **sizes: Any
) -> Network:
    """`heads` are those of keys and values. `encoded` is the width of an encoder's output."""
    parts = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]

    def inputs(batch: int = 1, length: int = 4, past: int = 12) -> Inputs:
        given = {
            "input_ids": torch.randint(1000, 30000, (batch, length)),
            "attention_mask": torch.ones(batch, past + length, dtype=torch.int64),
            "position_ids": torch.arange(past, past + length).repeat(batch, 1),
        }
        if encoded:
            given["encoder_hidden_states"] = torch.randn(batch, 1500, encoded)
        return given | {f"past_key_values.{p}": torch.randn(batch, heads, past, 64) for p in parts}

    names = [name for name in inputs() if not name.startswith("past")]
    symbols = {name: {0: "batch", 2: "past"} for name in inputs()}
    symbols |= {name: {0: "batch"} for name in names}
    symbols["input_ids"] = symbols["position_ids"] = {0: "batch", 1: "length"}
    symbols["attention_mask"] = {0: "batch", 1: "total"}
    return Network(
        lambda published: WithCache(
            load_transformer(hub_name, class_name, published, **sizes), names
        ),
        inputs,
        symbols,
        {"batch": 2, "length": 5, "past": 19},
        ["logits", *(f"present.{part}" for part in parts)],
    )


DECODERS = {
    "distilgpt2-cache": decoder("distilbert/distilgpt2", "GPT2LMHeadModel", 6, 12, n_layer=6),
    "smollm2-cache": decoder(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "LlamaForCausalLM",
        30,
        3,
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
    ),
    "whisper-decoder": decoder("openai/whisper-tiny", "WhisperForConditionalGeneration", 4, 6, 384),
}
