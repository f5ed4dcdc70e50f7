"""What runs inside a worker process, and what a task may ask of it."""

import os
import pickle
import queue
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, TypeVar

from lymph_tf.errors import InputError

_T = TypeVar("_T")
_R = TypeVar("_R")
_channel: IO[bytes] | None = None
_threads = 0
_last_told = 0.0


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    """How many threads the running task may use."""
    return _threads or cores()


def tell(fraction: float, text: str = "") -> None:
    """Report how far the running task has come."""
    global _last_told
    if _channel and (text or time.monotonic() - _last_told > 0.2):
        _last_told = time.monotonic()
        _send("progress", (fraction, text))


def in_threads(function: Callable[[_T], _R], items: Iterable[_T], ahead: int = 0) -> Iterator[_R]:
    """An ordered map that works only a little ahead of its reader, so memory stays bounded."""
    if threads() == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads()) as pool:
        started: deque[Future[_R]] = deque()
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > (ahead or 2 * threads()):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _send(kind: str, value: Any) -> None:
    assert _channel
    _channel.write(pickle.dumps((kind, value)))
    _channel.flush()


def serve() -> None:
    """Run the parent's tasks, which arrive on standard input, until the parent goes away."""
    global _channel, _threads
    _channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints goes to the log, not the channel
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        message = inbox.get()
        try:
            function, task, _threads = pickle.loads(message)
            _send("result", function(task))
        except (InputError, OSError) as error:
            _send("error", error)
        except Exception:
            _send("error", RuntimeError(f"a worker failed:\n{traceback.format_exc()}"))
