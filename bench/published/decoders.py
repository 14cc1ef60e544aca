"""One step of a decoder, whose earlier keys and values are inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from bench.corpus.export import export
from bench.inference import Feeds
from bench.published.samples import SAMPLES_PER_SECOND, TEXT, speech, tokens

PROMPT_TOKENS = 500


def tensors_of(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def cache_of(tensors: Sequence[Tensor]) -> Any:
    pairs = list(zip(tensors[::2], tensors[1::2], strict=True))
    cache = transformers.DynamicCache(pairs)
    # The constructor appends to empty tensors, and the export would keep those Concats.
    for layer, pair in zip(cache.layers, pairs, strict=True):
        layer.keys, layer.values = pair
    return cache


def numbered(prefix: str, cache: Any) -> Feeds:
    return {f"{prefix}{i}": t.contiguous().numpy() for i, t in enumerate(tensors_of(cache))}


@torch.no_grad()
def language_step(name: str, path: Path) -> Feeds:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    ids = tokens(name, text=" ".join([TEXT] * 10))["input_ids"][:, :PROMPT_TOKENS]

    def feeds(new: int) -> Feeds:
        return {
            "input_ids": ids[:, -new:],
            "attention_mask": np.ones_like(ids),
            "position_ids": np.arange(ids.size)[None, -new:],
        } | numbered("past", model(torch.from_numpy(ids[:, :-new])).past_key_values)

    def call(model: nn.Module, new: Tensor, mask: Tensor, places: Tensor, *past: Tensor) -> Any:
        step = model(new, attention_mask=mask, position_ids=places, past_key_values=cache_of(past))
        return [step.logits, *tensors_of(step.past_key_values)]

    traced = feeds(2)  # With one new token, the trace would have no causal mask.
    past = [name for name in traced if name.startswith("past")]
    axes = {name: {0: "batch", 2: "past"} for name in past} | {
        "input_ids": {0: "batch", 1: "sequence"},
        "attention_mask": {0: "batch", 1: "past + sequence"},
        "position_ids": {0: "batch", 1: "sequence"},
    }
    outputs = ["logits", *(f"present{i}" for i in range(len(past)))]
    export(path, model, traced, outputs, call, axes=axes)
    return feeds(1)


@torch.no_grad()
def whisper_step(name: str, path: Path) -> Feeds:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name).eval()
    sound = transformers.AutoFeatureExtractor.from_pretrained(name)(
        speech(), sampling_rate=SAMPLES_PER_SECOND, return_tensors="pt"
    )
    prompt = transformers.AutoTokenizer.from_pretrained(name, language="en", task="transcribe")
    start = model(sound.input_features, decoder_input_ids=torch.tensor([prompt.prefix_tokens]))
    own = numbered("past", start.past_key_values.self_attention_cache)
    heard = numbered("heard", start.past_key_values.cross_attention_cache)

    def call(model: nn.Module, new: Tensor, *past: Tensor) -> Any:
        halves = cache_of(past[: len(own)]), cache_of(past[len(own) :])
        step = model(
            encoder_outputs=[start.encoder_last_hidden_state[:, :1]],  # Unread: `heard` has it.
            decoder_input_ids=new,
            past_key_values=transformers.EncoderDecoderCache(*halves),
        )
        return [step.logits, *tensors_of(step.past_key_values.self_attention_cache)]

    feeds = {"input_ids": start.logits[:, -1:].argmax(-1).numpy()} | own | heard
    axes = {"input_ids": {0: "batch"}} | {name: {0: "batch", 2: "past"} for name in own}
    axes |= {name: {0: "batch", 2: "frames"} for name in heard}
    outputs = ["logits", *(f"present{i}" for i in range(len(own)))]
    return export(path, model, feeds, outputs, call, axes=axes)
