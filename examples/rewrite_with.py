"""Rewrites a model with one exported rule: rewrite_with.py MODULE IN OUT."""

import importlib
import sys

import onnx
from onnxscript.rewriter import rewrite

module, source, result = sys.argv[1:]
model = onnx.shape_inference.infer_shapes(onnx.load(source))
onnx.save(rewrite(model, importlib.import_module(module).rules), result)
