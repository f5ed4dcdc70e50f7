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
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from lymph_tf.errors import SlideError
from lymph_tf.jobs.backlog import run_for_a_moment

Progress = Callable[[float, str], None]
_T = TypeVar("_T")
_R = TypeVar("_R")
_SERVE = "from lymph_tf.jobs.worker import serve; serve()"
_IDLE_SECONDS = 15.0  # long enough to bridge two stages of one command


class CrashError(SlideError):
    """The process died under a task."""


def worker_environment() -> dict[str, str]:
    """Return the environment in which a new process finds this same lymph-tf."""
    # Tasks bring their own threads; a BLAS pool in each process would only compete with them.
    return {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


class Worker:
    def __init__(self, **variables: str) -> None:
        self.environment = worker_environment() | variables
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE, str(os.getpid())],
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

    @property
    def pid(self) -> int:
        return self._process.pid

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
    """Take an idle worker if one fits, since it has its imports and graphs; else start one."""
    with _lock:
        for worker in reversed(_idle):
            if worker.alive and worker.environment == worker_environment() | variables:
                _idle.remove(worker)
                assert worker.retirement
                worker.retirement.cancel()
                return worker
    return Worker(**variables)


def give_back(worker: Worker) -> None:
    """Keep a worker for the next task, and stop it if none comes soon."""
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
def stop_idle(unless_in: Sequence[dict[str, str]] = ()) -> None:
    """Stop the idle workers, but for any that have one of the given sets of variables."""
    wanted = [worker_environment() | variables for variables in unless_in]
    for worker in list(_idle):
        if worker.environment not in wanted:
            _retire(worker)


def idle_memory() -> int:
    """Return the bytes that stopping the idle workers would set free."""
    import psutil

    total = 0
    for worker in list(_idle):
        with suppress(psutil.Error):
            total += psutil.Process(worker.pid).memory_info().rss
    return total


@dataclass
class Crew:
    """Runs tasks in borrowed workers, and can stop those that are busy."""

    threads: int  # for each task
    busy: set[Worker] = field(default_factory=set)
    stopped: bool = False

    def run(
        self,
        function: Callable[[_T], _R],
        task: _T,
        variables: dict[str, str],
        tell: Progress,
        tries: int = 2,  # a worker can die through no fault of its task
    ) -> _R | SlideError:
        """Run one task. Its error, or its worker's crash, takes the place of its result."""
        for _ in range(tries):
            worker = borrow(**variables)
            self.busy.add(worker)
            try:
                if self.stopped:
                    raise InterruptedError
                result: _R = worker.run(function, task, self.threads, tell)
                return result
            except CrashError as error:
                crash = error
            except SlideError as error:
                return error
            finally:
                self.busy.discard(worker)
                if worker.alive and not self.stopped:
                    give_back(worker)
                else:
                    worker.stop()
        return crash

    def run_some(
        self,
        function: Callable[[_T], _R],
        tasks: Sequence[_T],
        variables: dict[str, str],
        tell: Progress,
    ) -> list[_R | SlideError]:
        """Run the first of the tasks, or more if they are quick, and return their results."""
        if len(tasks) > 1:
            results = self.run(partial(run_for_a_moment, function), tasks, variables, tell, tries=1)
            if not isinstance(results, SlideError):
                return results
        # After a crash, each task runs alone, so that only the one that causes it fails.
        return [self.run(function, tasks[0], variables, tell)]

    def stop(self) -> None:
        self.stopped = True
        for worker in list(self.busy):
            worker.kill()
