"""Maps a function over tasks, in worker processes on this machine or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeVar

from lymph_tf.errors import InputError, SlideError
from lymph_tf.jobs.backlog import Backlog
from lymph_tf.jobs.faults import one_row
from lymph_tf.jobs.gpus import VISIBLE, find_gpus
from lymph_tf.jobs.limits import cores, free_memory
from lymph_tf.jobs.process import Crew, Progress, idle_memory, stop_idle
from lymph_tf.jobs.progress import progress

_T = TypeVar("_T")
_R = TypeVar("_R")
_MOST_PROCESSES = 8  # each holds its own copy of the network; further cores become threads
_TASKS_PER_PROCESS = 4  # with fewer, threads within one task keep the cores busier


def _as_one_row(function: Callable[[_T], _R], task: _T) -> _R:
    with one_row():
        return function(task)


@dataclass(frozen=True)
class Jobs:
    """Where work happens."""

    workers: int | None = None
    scheduler: str | None = None
    device: str = "auto"
    variables: dict[str, str] = field(default_factory=dict)  # for each worker's environment
    network_memory: int = 0  # the bytes that a worker needs, if the tasks run a network

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers {self.workers}: give 1 or more.")

    def here(self) -> Self:
        """Return the same jobs without the cluster, for work that is not worth sending."""
        if self.scheduler and self.device == "gpu":  # the GPUs are the cluster's
            return replace(self, scheduler=None, device="auto")
        return replace(self, scheduler=None)

    def with_network(self, memory: int) -> Self:
        """Return jobs for tasks that run a network: one to a GPU, or as many as fit in memory."""
        return replace(self, network_memory=memory)

    @property
    def gpus(self) -> tuple[str, ...]:
        """This machine's usable GPUs. The first call asks TensorFlow, if there is a driver."""
        return find_gpus(self.here().device)

    @property
    def cores(self) -> int:
        return min(self.workers or cores(), cores())

    @property
    def processes(self) -> int:
        """The most workers that may run at once."""
        if not self.network_memory:
            return min(self.cores, _MOST_PROCESSES)
        fitting = max(1, (free_memory() + idle_memory()) // self.network_memory)
        if self.gpus:
            return min(len(self.gpus), self.workers or len(self.gpus), fitting)
        return min(self.cores, _MOST_PROCESSES, fitting)

    def is_full(self, tasks: int) -> bool:
        """Say whether so many tasks would keep every process busy."""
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
        """Return the tasks' results in order. Whatever goes wrong with one takes its place.

        `alone` tasks each fill a machine, with all its GPUs. `spread` ones each get a process.
        """
        return self._run(partial(_as_one_row, function), tasks, label, alone, spread)

    def _run(
        self,
        function: Callable[[_T], _R],
        tasks: Sequence[_T],
        label: str,
        alone: bool,
        spread: bool,
    ) -> list[_R | SlideError]:
        if not tasks:
            return []
        variables = self.variables
        if self.device == "cpu":
            variables = variables | {VISIBLE: "-1"}
        if not self.scheduler:
            places = self._places(len(tasks), variables, alone, spread)
            with progress(label, len(tasks)) as show:
                return self._locally(function, tasks, places, show)
        from lymph_tf.jobs.cluster import Needs, map_on_dask

        needs = Needs(self.device, variables, self.network_memory, alone)
        with progress(label, len(tasks)) as show:
            return map_on_dask(self.scheduler, function, tasks, needs, show)

    def all(
        self,
        function: Callable[[_T], _R],
        tasks: Sequence[_T],
        label: str,
        *,
        alone: bool = False,
        spread: bool = False,
    ) -> list[_R]:
        """Do as `map` does, for work that cannot go on without every result."""
        done: list[_R] = []
        for result in self._run(function, tasks, label, alone, spread):
            if isinstance(result, SlideError):
                raise InputError(f"{label}: {result}.")
            done.append(result)
        return done

    @contextmanager
    def meanwhile(self, function: Callable[[_T], object], task: _T, label: str) -> Iterator[None]:
        """Run one task on this machine's CPU while the block runs, and then wait for it."""
        if self.cores == 1 or self.scheduler:
            yield
            self.all(function, [task], label)
            return
        crew, variables = Crew(threads=1), self.variables | {VISIBLE: "-1"}
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(crew.run, function, task, variables, lambda *_: None)
            try:
                yield
                with progress(label, 1) as show:
                    result = future.result()
                    show(1, "")
            except BaseException:
                crew.stop()
                raise
        if isinstance(result, SlideError):
            raise InputError(f"{label}: {result}.")

    def _places(
        self, tasks: int, variables: dict[str, str], alone: bool, spread: bool
    ) -> list[dict[str, str]]:
        """Decide how many processes to use, and give the variables of each."""
        gpus = self.gpus if alone or self.network_memory else ()
        if alone:
            places = [variables]
        elif gpus:
            places = [variables | {VISIBLE: gpu} for gpu in gpus[: min(tasks, self.processes)]]
        else:
            wanted = tasks if spread else tasks // _TASKS_PER_PROCESS
            places = [variables] * max(1, min(wanted, self.processes))
        # An idle worker keeps what it has taken of a GPU's memory, and of the machine's.
        if gpus:
            stop_idle(unless_in=places)
        if len(places) * self.network_memory > free_memory():
            stop_idle()
        return places

    def _locally(
        self,
        function: Callable[[_T], _R],
        tasks: Sequence[_T],
        places: list[dict[str, str]],
        show: Progress,
    ) -> list[_R | SlideError]:
        crew = Crew(threads=max(1, self.cores // len(places)))
        backlog = Backlog(len(tasks), len(places))
        results: dict[int, _R | SlideError] = {}
        fractions = [0.0] * len(places)  # of the task that each place is running
        lock = threading.Lock()

        def serve(place: int) -> None:
            last_remark = ""

            def tell(fraction: float, remark: str) -> None:
                nonlocal last_remark
                with lock:
                    fractions[place], last_remark = fraction, remark or last_remark
                    show(len(results) + sum(fractions), last_remark)

            most = 1
            while run := backlog.take(most):
                done: list[_R | SlideError] = []
                try:
                    done = crew.run_some(function, [tasks[n] for n in run], places[place], tell)
                finally:
                    backlog.finish(run[len(done) :])
                results.update(zip(run, done, strict=False))
                tell(0, "")
                most, last_remark = 2 * len(done), ""

        with ThreadPoolExecutor(len(places)) as pool:
            try:
                for future in as_completed([pool.submit(serve, n) for n in range(len(places))]):
                    future.result()
            except BaseException:
                crew.stop()
                raise
        return [results[number] for number in range(len(tasks))]
