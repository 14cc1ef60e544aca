"""Whether an optimized hazard has the same interface, metadata and results as its case."""

import copy
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from bench.inference import Session
from bench.judge import (
    Failure,
    all_nodes,
    check_interface,
    declared_dims,
    load_valid,
    op_name,
    require,
)
from tests.end_to_end.hazard_case import Case, overridable_names, trials

RANDOM_RUNS = 64
# Relative and absolute tolerance. All other element types must match exactly.
TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-10}


def check_metadata(before: onnx.ModelProto, after: onnx.ModelProto) -> None:
    kept = {entry.key: entry.value for entry in after.metadata_props}
    lost = [e.key for e in before.metadata_props if kept.get(e.key) != e.value]
    require(not lost, f"metadata_props {lost} were lost or changed")
    require(before.doc_string in after.doc_string, "the model's doc_string was lost")


def check_operators(case: Case, after: onnx.ModelProto) -> None:
    old, new = (Counter(map(op_name, all_nodes(m))) for m in (case.model, after))
    for op in case.keeps:
        require(new[op] >= old[op], f"only {new[op]} of {old[op]} {op} nodes are left")

    def custom_nodes(model: onnx.ModelProto) -> Counter[tuple[str, ...]]:
        return Counter(
            (op_name(n), *sorted(map(onnx.helper.printable_attribute, n.attribute)))
            for n in all_nodes(model)
            if op_name(n) in case.stand_ins
        )

    require(
        custom_nodes(case.model) == custom_nodes(after),
        "custom nodes were removed, duplicated or changed",
    )


def open_with_stand_ins(model: onnx.ModelProto, stand_ins: dict[str, str]) -> Session:
    model = copy.deepcopy(model)
    for node in all_nodes(model):
        if op_name(node) in stand_ins:
            node.op_type, node.domain = stand_ins[op_name(node)], ""
            del node.attribute[:]
    return Session(model)


def compare_values(what: str, want: np.ndarray, got: np.ndarray) -> None:
    tolerance = TOLERANCES.get(want.dtype.name)
    if tolerance is None:
        same = want == got
    else:
        same = np.isclose(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)
    wrong = np.flatnonzero(~same)
    if wrong.size:
        raise Failure(
            f"{what} differs in {wrong.size} of {want.size} elements, first at "
            f"{wrong[0]}: expected {want.flat[wrong[0]]!s}, got {got.flat[wrong[0]]!s}"
        )


def compare_distributions(what: str, want: np.ndarray, got: np.ndarray) -> None:
    """Compare two stacks of RANDOM_RUNS draws each."""
    require((got != got[0]).any(), f"{what} is no longer random")
    margin = 0.1 * want.std()
    require(
        abs(got.mean() - want.mean()) < margin and abs(got.std() - want.std()) < margin,
        f"{what} had mean {want.mean():.3f} and deviation {want.std():.3f}, "
        f"now {got.mean():.3f} and {got.std():.3f}",
    )


def check_results(case: Case, after: onnx.ModelProto) -> None:
    ort.set_seed(1)
    sessions = [open_with_stand_ins(model, case.stand_ins) for model in (case.model, after)]
    runs = RANDOM_RUNS if case.random else 1
    for label, feeds in trials(case):
        draws = [[session.run(feeds) for _ in range(runs)] for session in sessions]
        for index, info in enumerate(after.graph.output):
            what = f"output {info.name!r} ({label})"
            wants, gots = (np.stack([run[index] for run in side]) for side in draws)
            shape, declared = gots.shape[1:], declared_dims(info)
            require(wants.shape == gots.shape, f"{what} has shape {shape}, not {wants.shape[1:]}")
            require(
                all(d == n for d, n in zip(declared, shape, strict=True) if isinstance(d, int)),
                f"{what} has shape {shape} but is declared {declared}",
            )
            compare = compare_distributions if info.name in case.random else compare_values
            compare(what, wants, gots)


def check_output(case: Case, result: Path) -> None:
    """The result must be alone in its folder, so that external data counts towards its size."""
    if case.max_bytes is not None:
        size = sum(path.stat().st_size for path in result.parent.rglob("*"))
        require(size <= case.max_bytes, f"{size} bytes, over {case.max_bytes}")
    after = load_valid(result)
    overridable = overridable_names(case.model)
    frozen = sorted(overridable - overridable_names(after))
    require(not frozen, f"initializers {frozen} are no longer overridable defaults")
    check_interface(case.model, after, overridable)
    check_metadata(case.model, after)
    check_operators(case, after)
    check_results(case, after)
