"""Worker processes. A crash in one costs only its task, and TensorFlow's logging stays there.

They are plain subprocesses: multiprocessing would run a user's unguarded script again in each.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lymph_tf.errors import SlideError

Progress = Callable[[float, str], None]
_IDLE_SECONDS = 15.0


class CrashError(SlideError):
    """The process died under a task."""


def _environment() -> dict[str, str]:
    # Tasks bring their own threads; a BLAS pool in each process would only compete with them.
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


class Worker:
    def __init__(self, **variables: str) -> None:
        self.environment = _environment() | variables
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from lymph_tf.jobs.worker import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self.environment,
            start_new_session=True,  # Ctrl-C reaches the parent, which then stops its workers
        )
        self.retirement: threading.Timer | None = None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, function: Callable[[Any], Any], task: Any, threads: int, tell: Progress) -> Any:
        assert self._process.stdin and self._process.stdout
        message = pickle.dumps((function, task, threads))
        try:
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            while (reply := pickle.load(self._process.stdout))[0] == "progress":
                tell(*reply[1])
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._process.kill()
            raise CrashError(
                f"its process crashed (exit status {self._process.wait()}{self._last_words()}). "
                "The file may be damaged, or the machine out of memory"
            ) from None
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def _last_words(self) -> str:
        with suppress(ValueError, IndexError):
            self._log.seek(0)
            return ": " + self._log.read().decode(errors="replace").splitlines()[-1][:200]
        return ""

    def kill(self) -> None:
        self._process.kill()

    def stop(self) -> None:
        self.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._log):
            with suppress(OSError):
                assert stream
                stream.close()


_idle: list[Worker] = []
_lock = threading.Lock()


def borrow(**variables: str) -> Worker:
    """An idle worker if one fits, since it has its imports and compiled graphs; else a new one."""
    with _lock:
        for worker in reversed(_idle):
            if worker.alive and worker.environment == _environment() | variables:
                _idle.remove(worker)
                assert worker.retirement
                worker.retirement.cancel()
                return worker
    return Worker(**variables)


def give_back(worker: Worker) -> None:
    with _lock:
        worker.retirement = threading.Timer(_IDLE_SECONDS, _retire, [worker])
        worker.retirement.daemon = True
        worker.retirement.start()
        _idle.append(worker)


def _retire(worker: Worker) -> None:
    with _lock:
        if worker not in _idle:
            return
        _idle.remove(worker)
    worker.stop()


@atexit.register
def stop_idle() -> None:
    for worker in list(_idle):
        _retire(worker)
