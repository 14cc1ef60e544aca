"""A process that makes call after call, and is replaced when one crashes or hangs the runtime."""

import multiprocessing
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar

from bench.judge import Failure

T = TypeVar("T")

_CONTEXT = multiprocessing.get_context("forkserver")


class Crash(Failure):
    """The process ended or hung during a call."""


def _serve(connection: Connection) -> None:
    with suppress(EOFError):
        while call := connection.recv():
            try:
                connection.send(call())
            except Exception:
                connection.send(Failure(traceback.format_exc(limit=-2)))


class Worker:
    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, function: Callable[[], T], seconds: float = 120) -> T:
        """What the function, which must be picklable, returns. An exception becomes a Failure."""
        if self._running is None:
            ours, theirs = _CONTEXT.Pipe()
            self._running = _CONTEXT.Process(target=_serve, args=(theirs,), daemon=True), ours
            self._running[0].start()
            theirs.close()
        connection = self._running[1]
        try:
            connection.send(function)
            if not connection.poll(seconds):
                raise TimeoutError
            answer: T | Failure = connection.recv()
        except (EOFError, OSError) as error:
            self.close()
            how = "hung" if isinstance(error, TimeoutError) else "crashed"
            raise Crash(f"the runtime {how}") from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def close(self) -> None:
        if self._running is not None:
            process, connection = self._running
            process.kill()
            process.join()
            connection.close()
            self._running = None
