import os
import subprocess
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import onnxsat
from bench.program import PROGRAM


@pytest.fixture
def zoo(tmp_path, wasteful, make_model):
    folder = tmp_path / "zoo"
    (folder / "more").mkdir(parents=True)
    onnx.save(wasteful, folder / "a.onnx")
    (folder / "corrupt.onnx").write_bytes(wasteful.SerializeToString()[:40])
    onnx.save(make_model("n = Neg(x) y = Neg(n)"), folder / "more" / "a.onnx")
    (folder / "notes.txt").write_text("not a model")
    return folder


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.onnx")}


def skipped(outcomes):
    return [outcome.skipped for outcome in outcomes]


def assert_same_as_a_serial_run(zoo, executor):
    serial, parallel = zoo.parent / "serial", zoo.parent / "parallel"
    onnxsat.optimize_many(zoo, serial)
    outcomes = onnxsat.optimize_many(zoo, parallel, executor=executor)
    assert [outcome.result is not None for outcome in outcomes] == [True, False, True]
    assert "corrupt.onnx" in str(outcomes[1].error)
    assert len(contents(serial)) == 2
    assert contents(parallel) == contents(serial)
    assert skipped(onnxsat.optimize_many(zoo, parallel, executor=executor)) == [True, False, True]


def test_threads_give_the_same_bytes_and_carry_on_past_a_corrupt_model(zoo):
    with ThreadPoolExecutor(2) as executor:
        assert_same_as_a_serial_run(zoo, executor)


def test_a_dask_cluster_of_two_processes_does_too(zoo):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        assert_same_as_a_serial_run(zoo, client.get_executor(pure=False))


def test_results_inside_the_folder_are_not_taken_for_models(zoo):
    runs = [onnxsat.optimize_many(zoo, zoo / "optimized") for _ in range(2)]
    (zoo / "optimized" / "onnxsat-done.json").unlink()
    runs.append(onnxsat.optimize_many(zoo, zoo / "optimized"))
    assert [len(outcomes) for outcomes in runs] == [3, 3, 3]


def test_what_the_command_has_done_is_skipped_and_has_its_result(zoo, tmp_path, make_model):
    out = tmp_path / "out"
    subprocess.run([PROGRAM, "optimize", zoo, out, "--dim=N=2", "--quiet"], check=False)
    onnx.save(make_model("y = Abs(x)"), zoo / "more" / "a.onnx")
    outcomes = onnxsat.optimize_many(zoo, out, dims={"N": 2})
    assert skipped(outcomes) == [True, False, False]
    assert (outcomes[0].result.nodes_after, outcomes[0].result.stop_reason) == (1, "saturated")
    models = [outcome.result.model for outcome in (outcomes[0], outcomes[2])]
    assert [model.graph.node[0].op_type for model in models] == ["Relu", "Abs"]


def test_a_list_takes_the_options_for_one_model(zoo, tmp_path):
    inputs = {"x": np.ones((3, 4), np.float32)}
    models, out = [zoo / "more" / "a.onnx", zoo / "absent.onnx"], tmp_path / "out"
    for _ in range(2):
        done, absent = onnxsat.optimize_many(models, out, inputs=inputs, explain=True)
        assert (done.source, done.result.path, done.skipped) == (models[0], out / "a.onnx", False)
        assert "explanation" in done.result.json
        assert "cannot read it" in str(absent.error)
    assert [skipped(onnxsat.optimize_many(models[:1], out)) for _ in range(2)] == [[False], [True]]


def test_any_name_and_no_model_at_all_will_do(tmp_path, wasteful):
    (zoo := tmp_path / "zoo").mkdir()
    assert onnxsat.optimize_many(zoo, tmp_path / "out") == []
    name = os.fsdecode(b"-two\nlines \xff.onnx")
    (zoo / name).write_bytes(wasteful.SerializeToString())
    (outcome,) = onnxsat.optimize_many(zoo, tmp_path / "out")
    assert (outcome.source, outcome.result.path.exists()) == (zoo / name, True)


def test_two_models_of_one_name_are_refused_before_any_work(zoo):
    with pytest.raises(ValueError, match="would both be written"):
        onnxsat.optimize_many([zoo / "a.onnx", zoo / "more" / "a.onnx"], zoo / "out")
    assert not (zoo / "out").exists()


def test_a_lost_worker_is_that_models_error(zoo):
    class Losing(Executor):
        def submit(self, *_):
            future = Future()
            future.set_exception(RuntimeError("worker lost"))
            return future

    (outcome,) = onnxsat.optimize_many([zoo / "a.onnx"], zoo / "out", executor=Losing())
    assert (outcome.source, str(outcome.error)) == (zoo / "a.onnx", "worker lost")


def test_dimensions_and_sample_inputs_apply_as_in_the_command(zoo, tmp_path):
    np.savez(zoo / "a.inputs.npz", misnamed=np.ones((2, 4), np.float32))
    first, _, last = onnxsat.optimize_many(zoo, tmp_path / "out", dims={"elsewhere": 8})
    assert "misnamed" in str(first.error)
    assert last.result.check_status == "passed"


def test_a_result_never_replaces_another_input(zoo, wasteful):
    (zoo / "zoo").mkdir()
    onnx.save(wasteful, zoo / "zoo" / "a.onnx")
    with pytest.raises(onnxsat.OnnxsatError, match="would replace another input"):
        onnxsat.optimize_many(zoo, zoo.parent)


def test_optimize_refuses_a_folder(zoo, tmp_path):
    with pytest.raises(onnxsat.OnnxsatError, match="optimize_many"):
        onnxsat.optimize(zoo, tmp_path / "out")
