"""Export pretrained models that no rule or profile was tuned on, with real inputs.

Writes NAME.onnx and NAME.inputs.npz, for `./dev bench latency --corpus FOLDER`. The weights come
from huggingface.co. The photograph is matplotlib's sample of Grace Hopper; the sound is a chirp.
"""

import argparse
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from matplotlib import cbook
from PIL import Image
from torch import Tensor, nn

from bench.corpus.export import export
from bench.inference import Feeds, inputs_path
from bench.program import ROOT

TEXT = (
    "The film opens slowly, and for half an hour I wondered why anyone had praised it. Then the "
    "two sisters meet again at the station, and from there on it is funny, sharp and very moving. "
    "I left the cinema wanting to see it again, and to take everybody I know along with me."
)
TEXT_AXES = {0: "batch", 1: "sequence"}


def photograph() -> Feeds:
    image = Image.open(cbook.get_sample_data("grace_hopper.jpg")).resize((224, 224))
    pixels = (np.asarray(image, np.float32) / 255 - 0.45) / 0.25
    return {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])}


def tokens(name: str, *wanted: str) -> Feeds:
    encoded = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="np")
    return {key: encoded[key].astype(np.int64) for key in ("input_ids", "attention_mask", *wanted)}


def resnet18(path: Path) -> Feeds:
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return export(path, model, photograph(), ["logits"])


def vit_base(path: Path) -> Feeds:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return export(path, model, photograph(), ["logits"], lambda m, x: m(pixel_values=x).logits)


def distilbert_sentiment(path: Path) -> Feeds:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)

    def call(model: nn.Module, ids: Tensor, mask: Tensor) -> Any:
        return model(input_ids=ids, attention_mask=mask).logits

    return export(path, model, tokens(name), ["logits"], call, dynamic=TEXT_AXES)


def whisper_encoder(path: Path) -> Feeds:
    name = "openai/whisper-tiny"
    seconds = np.arange(80000) / 16000
    sound = np.sin(2 * np.pi * (200 + 150 * seconds) * seconds)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    feeds = {"features": extractor(sound, sampling_rate=16000, return_tensors="np").input_features}
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    return export(path, encoder, feeds, ["hidden"], lambda m, x: m(x).last_hidden_state)


def distilgpt2_cached(path: Path) -> Feeds:
    """One step of decoding, after a prompt whose keys and values are inputs."""
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    ids = tokens(name)["input_ids"]

    def flattened(cache: Any) -> list[Tensor]:
        return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]

    def call(model: nn.Module, token: Tensor, *past: Tensor) -> list[Tensor]:
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        result = model(input_ids=token, past_key_values=cache)
        return [result.logits, *flattened(result.past_key_values)]

    with torch.no_grad():
        prompt = flattened(model(torch.from_numpy(ids[:, :-1])).past_key_values)
    feeds = {"input_ids": ids[:, -1:]} | {f"past{i}": t.numpy() for i, t in enumerate(prompt)}
    outputs = ["logits", *(f"present{i}" for i in range(len(prompt)))]
    return export(path, model, feeds, outputs, call)


def minilm(path: Path) -> Feeds:
    """As it was published, not exported here."""
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return tokens("sentence-transformers/all-MiniLM-L6-v2", "token_type_ids")


MODELS: list[Callable[[Path], Feeds]] = [
    minilm,
    resnet18,
    distilbert_sentiment,
    whisper_encoder,
    distilgpt2_cached,
    vit_base,
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=ROOT / "build" / "pretrained")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for build in MODELS:
        path = folder / f"{build.__name__}.onnx"
        if not inputs_path(path).exists():
            feeds = build(path)
            onnx.checker.check_model(path)
            np.savez(inputs_path(path), allow_pickle=False, **feeds)
    print(f"pretrained: {len(MODELS)} models in {folder}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
