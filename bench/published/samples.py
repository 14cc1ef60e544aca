"""Real inputs. The photograph is matplotlib's sample of Grace Hopper; a Piper voice speaks."""

import json
from pathlib import Path

import numpy as np
import transformers
from huggingface_hub import hf_hub_download
from matplotlib import cbook
from PIL import Image

from bench.inference import Array, Feeds, Session

TEXT = (
    "The film opens slowly, and for half an hour I wondered why anyone had praised it. Then the "
    "two sisters meet again at the station, and from there on it is funny, sharp and very moving. "
    "I left the cinema wanting to see it again, and to take everybody I know along with me."
)
# "Please call again in the morning", in the International Phonetic Alphabet.
SPOKEN = "plˈiːz kˈɔːl ɐɡˈɛn ɪnðə mˈɔːɹnɪŋ."  # noqa: RUF001
LJSPEECH = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
SAMPLES_PER_SECOND = 16000


def photograph(side: int = 224) -> Array:
    image = Image.open(cbook.get_sample_data("grace_hopper.jpg")).resize((side, side))
    pixels = (np.asarray(image, np.float32) / 255 - 0.45) / 0.25
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])


def tokens(name: str, *further: str, text: str = TEXT) -> Feeds:
    encoded = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="np")
    return {key: encoded[key].astype(np.int64) for key in ("input_ids", "attention_mask", *further)}


def voice_file(voice: str, suffix: str = ".onnx") -> Path:
    return Path(hf_hub_download("rhasspy/piper-voices", voice + suffix))


def phonemes(voice: str) -> Feeds:
    """A voice's inputs, with its noise switched off so that two runs agree."""
    number = json.loads(voice_file(voice, ".onnx.json").read_text())["phoneme_id_map"]
    ids = [number[symbol][0] for symbol in "_".join(f"^{SPOKEN}$")]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def speech() -> Array:
    rate = json.loads(voice_file(LJSPEECH, ".onnx.json").read_text())["audio"]["sample_rate"]
    wave = Session(voice_file(LJSPEECH)).run(phonemes(LJSPEECH))[0].ravel()
    places = np.arange(0, wave.size, rate / SAMPLES_PER_SECOND)
    return np.asarray(np.interp(places, np.arange(wave.size), wave), np.float32)
