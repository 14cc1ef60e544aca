"""Image classifiers and detectors from torchvision, timm and transformers."""

from pathlib import Path

import numpy as np
from timm import create_model
from torch import Tensor, nn
from torchvision.models import get_model
from torchvision.models.detection import RetinaNet, fasterrcnn_mobilenet_v3_large_320_fpn
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.ops.feature_pyramid_network import LastLevelP6P7
from transformers import ViTConfig, ViTForImageClassification

from bench.corpus.export import export, prepare_vision, randomize
from bench.inference import Feeds


def vit_cls(path: Path, rng: np.random.Generator) -> Feeds:
    config = ViTConfig(
        hidden_size=384, num_attention_heads=6, intermediate_size=1536, num_labels=1000
    )
    model = ViTForImageClassification(config)
    feeds = prepare_vision(model, rng, 224)
    return export(
        path, model, feeds, ["logits"], lambda m, x: m(pixel_values=x).logits, dynamo=True
    )


def torchvision_classifier(
    name: str, path: Path, rng: np.random.Generator, *, dynamo: bool = False
) -> Feeds:
    model = get_model(name, weights=None)
    return export(path, model, prepare_vision(model, rng, 224), ["logits"], dynamo=dynamo)


def repvgg(path: Path, rng: np.random.Generator) -> Feeds:
    model = create_model("repvgg_a0", pretrained=False)
    return export(path, model, prepare_vision(model, rng, 224), ["logits"])


def retinanet(path: Path, rng: np.random.Generator) -> Feeds:
    def call(model: nn.Module, image: Tensor) -> tuple[Tensor, Tensor]:
        heads = model.head(list(model.backbone(image).values()))
        return heads["cls_logits"].sigmoid(), heads["bbox_regression"]

    backbone = resnet_fpn_backbone(
        backbone_name="resnet18",
        weights=None,
        norm_layer=nn.BatchNorm2d,
        trainable_layers=5,
        returned_layers=[2, 3, 4],
        extra_blocks=LastLevelP6P7(256, 256),
    )
    model = randomize(RetinaNet(backbone, num_classes=20))
    return export(path, model, prepare_vision(backbone, rng, 256), ["scores", "boxes"], call)


def faster_rcnn(path: Path, rng: np.random.Generator) -> Feeds:
    def call(model: nn.Module, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        found = model([image[0]])[0]
        return found["boxes"], found["labels"], found["scores"]

    model = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights=None,
        weights_backbone=None,
        num_classes=8,
        image_mean=[0.0] * 3,
        image_std=[1.0] * 3,
    )
    randomize(model)
    model.roi_heads.detections_per_img = 300  # More than one label's worth of proposals.
    return export(
        path, model, prepare_vision(model.backbone, rng, 320), ["boxes", "labels", "scores"], call
    )
