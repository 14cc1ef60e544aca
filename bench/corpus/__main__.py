"""Build the corpus models that are missing, each as NAME.onnx and NAME.inputs.npz.

Every weight tensor is distinct and non-trivial, so that a wrong rewrite changes the outputs.
"""

import argparse
import hashlib
import io
import math
import sys
import warnings
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch

from bench.corpus import graphs, text, vision, yolo
from bench.corpus.selection import DEFAULT_FOLDER
from bench.inference import Feeds, Session, inputs_path
from bench.judge import one_line, require

WEIGHTED_OPS = {"Add", "BatchNormalization", "Conv", "Gemm", "LayerNormalization", "MatMul"}

MODELS: dict[str, Callable[[Path, np.random.Generator], Feeds]] = {
    "parallel_gemm": graphs.parallel_gemm,
    "squeezenet": partial(graphs.zoo, "squeezenet"),
    "inception_v1": partial(graphs.zoo, "inception_v1"),
    "inception_v2": partial(graphs.zoo, "inception_v2"),
    "densenet121": partial(graphs.zoo, "densenet121"),
    "resnet50": partial(graphs.zoo, "resnet50"),
    "shufflenet": partial(graphs.zoo, "shufflenet"),
    "alexnet": partial(graphs.zoo, "bvlc_alexnet"),
    "bert_qa": text.bert_qa,
    "distilbert_cls": text.distilbert_cls,
    "gpt2": text.gpt2,
    "llama": text.llama,
    "lora_encoder": text.lora_encoder,
    "vit_cls": vision.vit_cls,
    "convnext_tiny": partial(vision.torchvision_classifier, "convnext_tiny"),
    "mobilenet_v3": partial(vision.torchvision_classifier, "mobilenet_v3_large", dynamo=True),
    "repvgg": vision.repvgg,
    "retinanet": vision.retinanet,
    "faster_rcnn": vision.faster_rcnn,
    "yolo_like": yolo.yolo_like,
}


def validate(path: Path, feeds: Feeds) -> None:
    """Raise if the model is invalid, repeats a weight tensor or has degenerate outputs."""
    onnx.checker.check_model(path)
    graph = onnx.load(path).graph
    weights = {name for node in graph.node if node.op_type in WEIGHTED_OPS for name in node.input}
    seen: dict[bytes, str] = {}
    for tensor in graph.initializer:
        is_float = tensor.data_type == onnx.TensorProto.FLOAT
        if tensor.name in weights and is_float and math.prod(tensor.dims) >= 16:
            twin = seen.setdefault(hashlib.sha256(tensor.raw_data).digest(), tensor.name)
            require(twin == tensor.name, f"weights {twin} and {tensor.name} are identical")
    for index, output in enumerate(Session(path).run(feeds)):
        lively = output.size > 0 and np.isfinite(output).all() and output.std() >= 1e-4
        require(lively, f"output {index} is empty, not finite or constant")


def build(path: Path) -> None:
    seed = zlib.crc32(path.stem.encode())
    torch.manual_seed(seed)
    feeds = MODELS[path.stem](path, np.random.default_rng(seed))
    validate(path, feeds)
    # The inputs come last and at once, so they mark a finished model.
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **feeds)
    inputs_path(path).write_bytes(archive.getvalue())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--corpus", type=Path, default=DEFAULT_FOLDER, metavar="FOLDER")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in MODELS]:
        parser.error(f"no model named {', '.join(unknown)}; there are: {', '.join(MODELS)}")

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # Fixes the summation order during calibration.
    args.corpus.mkdir(parents=True, exist_ok=True)
    paths = [args.corpus / f"{name}.onnx" for name in args.names or MODELS]
    failed = 0
    for path in paths:
        if path.is_file() and inputs_path(path).is_file():
            continue
        try:
            build(path)
            print(f"{path.stem:16}{path.stat().st_size / 1e6:7.1f} MB", flush=True)
        except Exception as error:  # One exporter's failure should not cost the other models.
            failed += 1
            path.unlink(missing_ok=True)
            print(f"{path.stem:16}{type(error).__name__}: {one_line(error)}", file=sys.stderr)
    print(f"corpus: {len(paths) - failed} models in {args.corpus}, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
