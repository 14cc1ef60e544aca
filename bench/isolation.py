"""Calling a judge in a process of its own, because a bad model can crash or hang the runtime."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from bench.judge import Failure

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["numpy.random", "onnx", "onnxruntime"])


def _send_verdict(judge: Callable[[], object], sender: Connection) -> None:
    try:
        judge()
        sender.send(None)
    except Failure as failure:
        sender.send(failure)
    except Exception:
        sender.send(Failure(traceback.format_exc(limit=-2)))


def failure_of(judge: Callable[[], object], seconds: float = 60) -> Failure | None:
    """Why the judge, which must be picklable, failed; None if it did not."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    child = _CONTEXT.Process(target=_send_verdict, args=(judge, sender))
    child.start()
    sender.close()
    try:
        failure: Failure | None = receiver.recv() if receiver.poll(seconds) else Failure("it hung")
    except EOFError:
        failure = Failure("the judge crashed")
    finally:
        child.kill()
        child.join()
        receiver.close()
    return failure
