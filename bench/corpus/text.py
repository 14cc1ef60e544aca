"""Language models, cut down to a small vocabulary and a few layers."""

from pathlib import Path

import numpy as np
from torch import Tensor, nn
from transformers import (
    BertConfig,
    BertForQuestionAnswering,
    BertModel,
    DistilBertConfig,
    DistilBertForSequenceClassification,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
)

from bench.corpus.export import export, randomize
from bench.inference import Feeds

VOCAB = 4096
SEQUENCE = 128
TEXT_AXES = {0: "batch", 1: "sequence"}


def tokens(rng: np.random.Generator, *, padding: int = 16) -> Feeds:
    mask = np.ones((1, SEQUENCE), np.int64)
    mask[:, SEQUENCE - padding :] = 0
    return {"input_ids": rng.integers(1, VOCAB, (1, SEQUENCE)), "attention_mask": mask}


def text_logits(model: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
    return model(input_ids=ids, attention_mask=mask).logits


def bert_qa(path: Path, rng: np.random.Generator) -> Feeds:
    def call(model: nn.Module, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        result = model(input_ids=ids, attention_mask=mask, token_type_ids=types)
        return result.start_logits, result.end_logits

    model = randomize(BertForQuestionAnswering(BertConfig(vocab_size=VOCAB, num_hidden_layers=4)))
    feeds = tokens(rng) | {"token_type_ids": (np.arange(SEQUENCE)[None] >= 24).astype(np.int64)}
    return export(path, model, feeds, ["start_logits", "end_logits"], call, dynamic=TEXT_AXES)


def distilbert_cls(path: Path, rng: np.random.Generator) -> Feeds:
    config = DistilBertConfig(vocab_size=VOCAB, num_labels=4, attn_implementation="eager")
    model = randomize(DistilBertForSequenceClassification(config))
    return export(path, model, tokens(rng), ["logits"], text_logits, dynamic=TEXT_AXES)


def gpt2(path: Path, rng: np.random.Generator) -> Feeds:
    config = GPT2Config(
        vocab_size=VOCAB, n_layer=4, bos_token_id=0, eos_token_id=0, use_cache=False
    )
    model = randomize(GPT2LMHeadModel(config))
    feeds = tokens(rng, padding=0)
    return export(
        path, model, feeds, ["next_logits"], lambda *a: text_logits(*a)[:, -1], dynamic=TEXT_AXES
    )


def llama(path: Path, rng: np.random.Generator) -> Feeds:
    config = LlamaConfig(
        vocab_size=VOCAB,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        use_cache=False,
    )
    model = randomize(LlamaForCausalLM(config))
    return export(path, model, tokens(rng, padding=0), ["logits"], text_logits, dynamo=True)


class LoraLinear(nn.Module):
    def __init__(self, base: nn.Linear, rank: int = 16, alpha: float = 8.0) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)
        self.scale = alpha / rank

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + self.up(self.down(x)) * self.scale


def lora_encoder(path: Path, rng: np.random.Generator) -> Feeds:
    def call(model: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
        return model(input_ids=ids, attention_mask=mask).last_hidden_state

    config = BertConfig(
        vocab_size=VOCAB, hidden_size=384, num_hidden_layers=6, intermediate_size=1536
    )
    model = BertModel(config, add_pooling_layer=False)
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, LoraLinear(child))
    return export(path, randomize(model), tokens(rng), ["hidden"], call, dynamic=TEXT_AXES)
