"""What runs inside a worker process, and what a task may ask of it."""

import os
import pickle
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, TypeVar

from lymph_tf.errors import InputError
from lymph_tf.jobs.limits import cores

_T = TypeVar("_T")
_R = TypeVar("_R")
_channel: IO[bytes] | None = None
_threads = 0
_last_told = 0.0
_WATCH_SECONDS = 0.2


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


def _end_with(parent_id: int) -> None:
    """End this process when its parent dies, even in the middle of a task."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os._exit(0)


def serve() -> None:
    """Run the parent's tasks, which arrive on standard input, until the parent goes away."""
    global _channel, _threads
    _channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints goes to the log, not the channel
    threading.Thread(target=_end_with, args=[int(sys.argv[1])], daemon=True).start()
    while True:
        # Read here, between tasks. On Windows, a thread that waits on a piped standard input
        # blocks the loading of NumPy's and TensorFlow's libraries in every other thread.
        try:
            message = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):
            os._exit(0)
        try:
            function, task, _threads = pickle.loads(message)
            _send("result", function(task))
        except (InputError, OSError) as error:
            _send("error", error)
        except Exception:
            _send("error", RuntimeError(f"a worker failed:\n{traceback.format_exc()}"))
