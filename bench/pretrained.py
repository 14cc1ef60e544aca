"""Export further pretrained models, for `./dev bench latency --corpus FOLDER`.

They show how far the gains on the published models carry. The weights come from huggingface.co.
"""

from functools import partial
from pathlib import Path
from typing import Any

import transformers
from torch import Tensor, nn

from bench.corpus.export import export
from bench.inference import Feeds
from bench.program import ROOT
from bench.published import decoders, encoders
from bench.published.building import Builders, build_missing
from bench.published.encoders import IMAGE_AXES, SEQUENCE_AXES
from bench.published.samples import SAMPLES_PER_SECOND, photograph, speech, tokens


def vit_base(path: Path) -> Feeds:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return export(path, model, {"image": photograph()}, ["logits"], lambda m, x: m(x).logits)


def detr(path: Path) -> Feeds:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    feeds, outputs = {"image": photograph(384)}, ["logits", "boxes"]
    return export(path, model, feeds, outputs, lambda m, x: m(x)[:2], dynamic=IMAGE_AXES)


def distilbert_sentiment(path: Path) -> Feeds:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)

    def call(model: nn.Module, ids: Tensor, mask: Tensor) -> Any:
        return model(input_ids=ids, attention_mask=mask).logits

    return export(path, model, tokens(name), ["logits"], call, dynamic=SEQUENCE_AXES)


def whisper_encoder(path: Path) -> Feeds:
    name = "openai/whisper-tiny"
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    sound = extractor(speech(), sampling_rate=SAMPLES_PER_SECOND, return_tensors="np")
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    feeds = {"features": sound.input_features}
    return export(path, encoder, feeds, ["hidden"], lambda m, x: m(x).last_hidden_state)


MODELS: Builders = {
    "detr": detr,
    "distilbert_sentiment": distilbert_sentiment,
    "gpt2_step": partial(decoders.language_step, "openai-community/gpt2"),
    "piper_cori": partial(encoders.piper, "en/en_GB/cori/high/en_GB-cori-high"),
    "resnet50": partial(encoders.timm_classifier, "resnet50.a1_in1k"),
    "vit_base": vit_base,
    "whisper_base_decoder": partial(decoders.whisper_step, "openai/whisper-base"),
    "whisper_encoder": whisper_encoder,
}

if __name__ == "__main__":
    build_missing(MODELS, ROOT / "build" / "pretrained", __doc__)
