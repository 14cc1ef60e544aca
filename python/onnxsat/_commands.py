"""One function for each command of the program."""

from __future__ import annotations

import copy
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxsat._options import (
    CheckOptions,
    CompareOptions,
    OptimizeOptions,
    ProveOptions,
    StrPath,
    to_arguments,
)
from onnxsat._program import OnnxsatError, run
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
    load_model,
)

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack

    Model = onnx.ModelProto | StrPath

_PROTOBUF_LIMIT = 2**31 - 1


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="onnxsat-") as folder:
        yield Path(folder)


def _path_argument(path: StrPath) -> str:
    text = os.fspath(path)
    return f"./{text}" if text.startswith("-") else text


def _save(model: onnx.ModelProto, path: Path) -> None:
    import onnx
    from google.protobuf.message import EncodeError

    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"expected an onnx.ModelProto or a path, not {type(model).__name__}")
    try:
        data = model.SerializeToString()
    except (EncodeError, ValueError):  # How protobuf's builds refuse a message over the limit.
        data = None
    if data is not None and len(data) <= _PROTOBUF_LIMIT:
        path.write_bytes(data)
        return
    # Saving external data takes the weights out of the model that it is given.
    onnx.save(
        copy.deepcopy(model),
        os.fspath(path),
        save_as_external_data=True,
        location=f"{path.name}.data",
        convert_attribute=True,
    )


def _model_argument(model: Model, spare_path: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return _path_argument(model)
    _save(model, spare_path)
    return os.fspath(spare_path)


def optimize_result(
    text: str,
    document: dict[str, Any],
    options: OptimizeOptions,
    path: Path | None = None,
    model: onnx.ModelProto | None = None,
) -> OptimizeResult:
    """Reads what the program said of one model, and passes on its warnings."""
    if document["check"]["status"] == "skipped" and options.get("check") is not False:
        warnings.warn(f"the result is not checked: {document['check']['message']}", stacklevel=3)
    fallbacks = [Fallback(f["rule"], f["node"], f["message"]) for f in document["fallbacks"]]
    for fallback in fallbacks:
        warnings.warn(fallback.message, stacklevel=3)
    return OptimizeResult(
        text,
        document,
        path=path,
        nodes_before=document["nodes"]["before"],
        nodes_after=document["nodes"]["after"],
        cost_before=document["cost"]["before"],
        cost_after=document["cost"]["after"],
        gap=document["cost"].get("gap"),
        stop_reason=document["saturation"]["stop_reason"],
        enodes=document["saturation"]["enodes"],
        rules_used=document["rules_used"],
        check_status=document["check"]["status"],
        max_abs_error=document["check"].get("max_abs_error"),
        fallbacks=fallbacks,
        spelled_for=SpelledFor(**spelling) if (spelling := document.get("spelled_for")) else None,
        _model=model,
    )


def optimize(
    model: Model, output: StrPath | None = None, **options: Unpack[OptimizeOptions]
) -> OptimizeResult:
    """Optimize a model, which is left as it is, and write the result to `output` if given.

    Raises OnnxsatError for a bad model or option, and with the exit status 3 if no form keeps to
    `operators` and `max_rank`.
    """
    with scratch_folder() as scratch:
        flags = to_arguments(options, OptimizeOptions, scratch)
        source = _model_argument(model, scratch / "model.onnx")
        if Path(source).is_dir():
            raise OnnxsatError(f"{source}: it is a folder, which optimize_many takes")
        target = scratch / "optimized.onnx" if output is None else Path(output)
        answer = run(["optimize", source, _path_argument(target), *flags], scratch).require_done()
        if output is None:
            return optimize_result(answer.text, answer.document, options, model=load_model(target))
        return optimize_result(answer.text, answer.document, options, target.absolute())


def check(a: Model, b: Model, **options: Unpack[CheckOptions]) -> CheckResult:
    """Run two models on the same inputs and compare their outputs."""
    with scratch_folder() as scratch:
        flags = to_arguments(options, CheckOptions, scratch)
        models = [_model_argument(a, scratch / "a.onnx"), _model_argument(b, scratch / "b.onnx")]
        answer = run(["check", *models, *flags], scratch)
    document = answer.document
    return CheckResult(answer.text, document, document["status"], document.get("max_abs_error"))


def prove(before: Model, after: Model, **options: Unpack[ProveOptions]) -> ProveResult:
    """Decide whether `after` can replace `before` for every size of every symbolic dimension."""
    with scratch_folder() as scratch:
        first = _model_argument(before, scratch / "before.onnx")
        second = _model_argument(after, scratch / "after.onnx")
        answer = run(
            ["prove", first, second, *to_arguments(options, ProveOptions, scratch)], scratch
        )
    dims = (answer.document.get("counterexample") or {}).get("dims")
    return ProveResult(
        answer.text,
        answer.document,
        answer.document["verdict"],
        dims,
        answer.document["assumptions"],
    )


def verify(*rule_files: StrPath) -> VerifyResult:
    """Prove the rules in the files, or without a file the built-in library."""
    with scratch_folder() as scratch:
        answer = run(["verify", *map(_path_argument, rule_files)], scratch)
    rules = [RuleVerdict(r["name"], r["verdict"], r["seconds"]) for r in answer.document["rules"]]
    return VerifyResult(answer.text, answer.document, rules)


def compare(model: Model, **options: Unpack[CompareOptions]) -> CompareResult:
    """The modelled cost after saturation, beside that of the same rules as ordered passes."""
    with scratch_folder() as scratch:
        flags = to_arguments(options, CompareOptions, scratch)
        answer = run(["compare", _model_argument(model, scratch / "model.onnx"), *flags], scratch)
    document = answer.document
    orders = [PassOrder(order["passes"], order["cost"]) for order in document["orders"]]
    rows = [ComparedRow(r["name"], r["cost"], r.get("measured_ratio")) for r in document["rows"]]
    return CompareResult(
        answer.text, document, document["original"], document["saturation"], orders, rows
    )
