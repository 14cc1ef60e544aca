"""Models that run once on a text, an image or a sound."""

import shutil
from pathlib import Path

import timm
import transformers
from huggingface_hub import hf_hub_download

from bench.corpus.export import export
from bench.inference import Feeds
from bench.published.samples import (
    SAMPLES_PER_SECOND,
    phonemes,
    photograph,
    speech,
    tokens,
    voice_file,
)

IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
SEQUENCE_AXES = {0: "batch", 1: "sequence"}


def minilm(file: str, path: Path) -> Feeds:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), path)
    return tokens("sentence-transformers/all-MiniLM-L6-v2", "token_type_ids")


def piper(voice: str, path: Path) -> Feeds:
    shutil.copyfile(voice_file(voice), path)
    return phonemes(voice)


def timm_classifier(name: str, path: Path) -> Feeds:
    model = timm.create_model(name, pretrained=True)
    return export(path, model, {"image": photograph()}, ["logits"], dynamic=IMAGE_AXES)


def dinov2(path: Path) -> Feeds:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    feeds, outputs = {"image": photograph()}, ["hidden", "pooled"]
    return export(path, model, feeds, outputs, lambda m, x: m(x).to_tuple(), dynamic=IMAGE_AXES)


def wav2vec2(path: Path) -> Feeds:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    second = speech()[None, :SAMPLES_PER_SECOND]
    feeds = {"sound": (second - second.mean()) / second.std()}
    return export(path, model, feeds, ["logits"], lambda m, x: m(x).logits, dynamic=SEQUENCE_AXES)
