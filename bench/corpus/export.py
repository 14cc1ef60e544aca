"""Giving a PyTorch module lifelike weights, and exporting it."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from bench.corpus.seeded import normal
from bench.inference import Feeds

TORCHSCRIPT_OPSET = 17
DYNAMO_OPSET = 20


@torch.no_grad()
def randomize(module: nn.Module) -> nn.Module:
    """Replace the framework's initial values (zero biases, unit scales) with random ones."""
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0, 0.1)
        elif parameter.dim() == 1 or name.endswith("layer_scale"):
            parameter.uniform_(0.6, 1.4)
        else:
            parameter.normal_(0, parameter[0].numel() ** -0.5)
    return module.eval()


@torch.no_grad()
def calibrate(module: nn.Module, images: Tensor) -> None:
    """Set BatchNorm statistics from one batch, so deep stacks neither vanish nor explode."""
    norms = [m for m in module.modules() if isinstance(m, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        module(images)
    for norm in norms:
        norm.running_var.add_(0.05)
        norm.eval()


class Adapter(nn.Module):
    """Present `call(model, *inputs)` to the exporter as a module with tensor outputs."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.model, *inputs)


def export(
    path: Path,
    model: nn.Module,
    feeds: Feeds,
    outputs: Sequence[str],
    call: Callable[..., Any] = lambda model, x: model(x),
    *,
    dynamic: Mapping[int, str] | None = None,
    axes: Mapping[str, Mapping[int, str]] | None = None,
    dynamo: bool = False,
) -> Feeds:
    """Export `model`; `dynamic` names symbolic axes that all inputs share, `axes` each input's."""
    with torch.no_grad():
        torch.onnx.export(
            Adapter(model, call).eval(),
            tuple(torch.from_numpy(a) for a in feeds.values()),
            path,
            input_names=list(feeds),
            output_names=list(outputs),
            dynamic_axes={name: dict(dynamic) for name in feeds} if dynamic else axes,
            opset_version=DYNAMO_OPSET if dynamo else TORCHSCRIPT_OPSET,
            dynamo=dynamo,
            external_data=False,
            verbose=False,
        )
    if dynamo:  # Stack traces hold local paths and would make the file irreproducible.
        proto = onnx.load(path)
        for item in (proto.graph, *proto.graph.node):
            del item.metadata_props[:]
        onnx.save(proto, path)
    return feeds


def prepare_vision(model: nn.Module, rng: np.random.Generator, size: int) -> Feeds:
    calibrate(randomize(model), torch.from_numpy(normal(rng, (2, 3, size, size))))
    return {"image": normal(rng, (1, 3, size, size))}
