"""The map itself."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lymph_tf.errors import InputError, SlideError
from lymph_tf.jobs.process import CrashError, Progress, Worker, borrow, give_back
from lymph_tf.jobs.progress import progress
from lymph_tf.jobs.worker import cores

_T = TypeVar("_T")
_R = TypeVar("_R")
_MOST_PROCESSES = 8  # each holds its own copy of the network; further cores become threads
_TASKS_PER_PROCESS = 4  # with fewer, threads within one task keep the cores busier


@dataclass
class _Batch:
    """Runs tasks in borrowed workers, and can stop those that are busy."""

    threads: int
    variables: dict[str, str]
    busy: set[Worker] = field(default_factory=set)
    stopped: bool = False

    def run(self, function: Callable[[_T], _R], task: _T, tell: Progress) -> _R | SlideError:
        # A worker can die through no fault of its task, so a crash earns one more try.
        for _ in range(2):
            worker = borrow(**self.variables)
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

    def stop(self) -> None:
        self.stopped = True
        for worker in list(self.busy):
            worker.kill()


def _on_dask_worker(function: Callable[[_T], _R], task: _T, variables: dict[str, str]) -> Any:
    return _Batch(1, variables).run(function, task, lambda *_: None)


@dataclass(frozen=True)
class Jobs:
    """Where work happens. It never changes a result."""

    workers: int | None = None
    scheduler: str | None = None
    variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers {self.workers}: give 1 or more.")

    @property
    def _cores(self) -> int:
        return min(self.workers or cores(), cores())

    @property
    def processes(self) -> int:
        return min(self._cores, _MOST_PROCESSES)

    def is_full(self, tasks: int) -> bool:
        """Whether so many tasks would keep every process busy."""
        return tasks // _TASKS_PER_PROCESS >= self.processes

    def map(
        self,
        function: Callable[[_T], _R],
        tasks: Sequence[_T],
        label: str,
        *,
        alone: bool = False,
        spread: bool = False,
    ) -> list[_R | SlideError]:
        """Results in order; a slide's error takes its place.

        `alone` tasks each fill a machine, and `spread` ones each get a process.
        """
        if not tasks:
            return []
        with progress(label, len(tasks)) as show:
            if self.scheduler:
                return self._on_dask(function, tasks, show)
            wanted = 1 if alone else len(tasks) // (1 if spread else _TASKS_PER_PROCESS)
            return self._locally(function, tasks, show, max(1, min(wanted, self.processes)))

    def all(
        self, function: Callable[[_T], _R], tasks: Sequence[_T], label: str, *, alone: bool = False
    ) -> list[_R]:
        """As `map`, for work that cannot go on without every result."""
        done: list[_R] = []
        for result in self.map(function, tasks, label, alone=alone):
            if isinstance(result, SlideError):
                raise InputError(f"{label}: {result}.")
            done.append(result)
        return done

    def _locally(
        self, function: Callable[[_T], _R], tasks: Sequence[_T], show: Progress, processes: int
    ) -> list[_R | SlideError]:
        batch = _Batch(self._cores // processes, self.variables)
        lock, total = threading.Lock(), 0.0

        def run(task: _T) -> _R | SlideError:
            reached, said = 0.0, ""

            def tell(fraction: float, remark: str) -> None:
                nonlocal reached, total, said
                with lock:
                    total, reached, said = total + fraction - reached, fraction, remark or said
                    show(total, said)

            result = batch.run(function, task, tell)
            tell(1, "")
            return result

        with ThreadPoolExecutor(processes) as pool:
            try:
                futures = [pool.submit(run, task) for task in tasks]
                for future in as_completed(futures):
                    future.result()
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                batch.stop()
                raise
        return [future.result() for future in futures]

    def _on_dask(
        self, function: Callable[[_T], _R], tasks: Sequence[_T], show: Progress
    ) -> list[_R | SlideError]:
        try:
            import distributed
        except ImportError:
            raise InputError(
                '--scheduler needs Dask. In the lymph-tf folder, run: pip install ".[dask]"'
            ) from None
        try:
            client = distributed.Client(self.scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {self.scheduler}: cannot connect ({error}). Start `dask scheduler` "
                "and give the address that it prints."
            ) from error
        with client:
            futures = [
                client.submit(_on_dask_worker, function, task, self.variables, pure=False)
                for task in tasks
            ]
            for done, future in enumerate(distributed.as_completed(futures, loop=client.loop), 1):
                future.result()
                show(done, "")
            return list(client.gather(futures))
