"""Fetch or export the published models, with real inputs. The weights come from huggingface.co."""

from functools import partial

from bench.corpus.selection import PUBLISHED_FOLDER
from bench.published import decoders, encoders
from bench.published.building import Builders, build_missing
from bench.published.samples import LJSPEECH

MODELS: Builders = {
    "dinov2": encoders.dinov2,
    "minilm": partial(encoders.minilm, "model.onnx"),
    "minilm_int8": partial(encoders.minilm, "model_quantized.onnx"),
    "piper": partial(encoders.piper, LJSPEECH),
    "resnet18": partial(encoders.timm_classifier, "resnet18.a1_in1k"),
    "smollm2_step": partial(decoders.language_step, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "wav2vec2": encoders.wav2vec2,
    "whisper_decoder": partial(decoders.whisper_step, "openai/whisper-tiny"),
}

if __name__ == "__main__":
    build_missing(MODELS, PUBLISHED_FOLDER, __doc__)
