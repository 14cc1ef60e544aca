# ruff: noqa: E401, I001
import functools, json, sys, timeit
import numpy, onnxruntime

load = functools.lru_cache(2)(onnxruntime.InferenceSession)
print(json.dumps({"version": 1, "runtime": "my-board"}), flush=True)
for request in map(json.loads, sys.stdin):
    run = functools.partial(load(request["model"]).run, None, dict(numpy.load(request["inputs"])))
    seconds = timeit.timeit(run, number=request["runs"]) / request["runs"]
    print(json.dumps({"seconds": seconds}), flush=True)
