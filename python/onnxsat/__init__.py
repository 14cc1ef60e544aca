"""An equality-saturation superoptimizer for ONNX models.

Each function runs the `onnxsat` program as a child process, so the package can share a process
with any build of onnx, onnxruntime or torch.
"""

from importlib import metadata as _metadata

from onnxsat._batch import Outcome, optimize_many
from onnxsat._commands import check, compare, optimize, prove, verify
from onnxsat._costs import CalibrateResult, CostResult, OperatorCost, calibrate, cost
from onnxsat._discover import DiscoverOptions, DiscoverResult, FoundRule, discover
from onnxsat._options import (
    CalibrateOptions,
    CheckOptions,
    CompareOptions,
    CostOptions,
    EstimateOptions,
    OptimizeOptions,
    ProveOptions,
)
from onnxsat._program import CheckFailedError, OnnxsatError
from onnxsat._results import (
    CheckResult,
    ComparedRow,
    CompareResult,
    Fallback,
    OptimizeResult,
    PassOrder,
    ProveResult,
    RuleVerdict,
    SpelledFor,
    VerifyResult,
)
from onnxsat._upstream import AuditResult, ExportedRule, ExportResult, Finding, audit, export

try:
    __version__ = _metadata.version("onnxsat")
except _metadata.PackageNotFoundError:  # In a clone.
    __version__ = "unknown"

__all__ = [
    "AuditResult",
    "CalibrateOptions",
    "CalibrateResult",
    "CheckFailedError",
    "CheckOptions",
    "CheckResult",
    "CompareOptions",
    "CompareResult",
    "ComparedRow",
    "CostOptions",
    "CostResult",
    "DiscoverOptions",
    "DiscoverResult",
    "EstimateOptions",
    "ExportResult",
    "ExportedRule",
    "Fallback",
    "Finding",
    "FoundRule",
    "OnnxsatError",
    "OperatorCost",
    "OptimizeOptions",
    "OptimizeResult",
    "Outcome",
    "PassOrder",
    "ProveOptions",
    "ProveResult",
    "RuleVerdict",
    "SpelledFor",
    "VerifyResult",
    "audit",
    "calibrate",
    "check",
    "compare",
    "cost",
    "discover",
    "export",
    "optimize",
    "optimize_many",
    "prove",
    "verify",
]
