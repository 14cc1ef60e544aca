"""A small detector in the style of YOLO, with nested concatenations."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.corpus.export import export, prepare_vision
from bench.inference import Feeds


def conv_block(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class GrowingStage(nn.Module):
    """Split in two, grow by residual blocks, concatenating one piece at a time."""

    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = conv_block(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv_block(half, half, 3), conv_block(half, half, 3))
            for _ in range(depth)
        )
        self.leave = conv_block((2 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        joined, last = self.enter(x).chunk(2, 1)
        joined = torch.cat([joined, last], 1)
        for block in self.blocks:
            last = last + block(last)
            joined = torch.cat([joined, last], 1)
        return self.leave(joined)


class YoloLike(nn.Module):
    """A nano-sized one-stage detector: SiLU, pooling pyramid, upsampling neck, twin heads."""

    def __init__(self, classes: int = 80) -> None:
        super().__init__()
        self.stem = conv_block(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_block(width // 2, width, 3, 2), GrowingStage(width, width, depth))
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.pyramid_in, self.pyramid_out = conv_block(256, 128), conv_block(512, 256)
        self.neck = nn.ModuleList([GrowingStage(384, 128, 1), GrowingStage(192, 64, 1)])
        self.heads = nn.ModuleList(
            nn.ModuleList(
                nn.Sequential(conv_block(width, 64, 3), nn.Conv2d(64, n, 1)) for n in (4, classes)
            )
            for width in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for stage in self.stages:
            x = stage(x)
            skips.append(x)
        joined = pooled = self.pyramid_in(x)
        for _ in range(3):
            pooled = nn.functional.max_pool2d(pooled, 5, 1, 2)
            joined = torch.cat([joined, pooled], 1)
        levels = [self.pyramid_out(joined)]
        for stage, skip in zip(self.neck, (skips[2], skips[1]), strict=True):
            levels.append(
                stage(torch.cat([nn.functional.interpolate(levels[-1], scale_factor=2.0), skip], 1))
            )
        rows = [
            torch.cat([box(x), kind(x).sigmoid()], 1).flatten(2)
            for x, (box, kind) in zip(levels, self.heads, strict=True)
        ]
        return torch.cat(rows, 2)


def yolo_like(path: Path, rng: np.random.Generator) -> Feeds:
    model = YoloLike()
    return export(path, model, prepare_vision(model, rng, 320), ["detections"], dynamo=True)
