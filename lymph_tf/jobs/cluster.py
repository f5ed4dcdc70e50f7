"""Sends tasks to Dask, and shares each node's GPUs and memory among the tasks that reach it."""

import getpass
import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from lymph_tf.errors import InputError
from lymph_tf.jobs.gpus import VISIBLE, find_gpus
from lymph_tf.jobs.limits import MEMBERSHIP, cores, total_memory
from lymph_tf.jobs.process import Crew, Progress, stop_idle

_T = TypeVar("_T")
_RETRY_SECONDS = 0.1


@dataclass(frozen=True)
class Needs:
    """What each task asks of the node that it lands on."""

    device: str
    variables: dict[str, str]
    network_memory: int  # bytes; 0 if it runs no network
    alone: bool


def map_on_dask(
    address: str, function: Callable[[_T], Any], tasks: Sequence[_T], needs: Needs, show: Progress
) -> list[Any]:
    """Return the tasks' results in order, with a slide's error in its result's place."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. In the lymph-tf folder, run: pip install ".[dask]"'
        ) from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: cannot connect ({error}). Start `dask scheduler` "
            "and give the address that it prints."
        ) from error
    with client:
        futures = [client.submit(_on_node, function, task, needs, pure=False) for task in tasks]
        for done, future in enumerate(distributed.as_completed(futures, loop=client.loop), 1):
            future.result()
            show(done, "")
        return list(client.gather(futures))


def _on_node(function: Callable[[_T], Any], task: _T, needs: Needs) -> Any:
    gpus = find_gpus(needs.device) if needs.network_memory or needs.alone else ()
    variables, threads = needs.variables, 1
    with ExitStack() as held:
        if gpus and needs.alone:
            for gpu in gpus:
                held.enter_context(_one_of([f"gpu {gpu}"]))
            stop_idle()  # they would keep their share of the GPUs' memory
            held.callback(stop_idle)
            threads = cores()
        elif gpus:
            number = held.enter_context(_one_of([f"gpu {gpu}" for gpu in gpus]))
            variables = variables | {VISIBLE: gpus[number]}
            threads = max(1, cores() // len(gpus))
        elif needs.network_memory * cores() > total_memory():
            room = max(1, total_memory() // needs.network_memory)
            held.enter_context(_one_of([f"memory {number}" for number in range(room)]))
            threads = max(1, cores() // room)
        return Crew(threads).run(function, task, variables, lambda *_: None)


@contextmanager
def _one_of(names: Sequence[str]) -> Iterator[int]:
    """Wait for one of the named places, and hold it against every Dask worker of this node."""
    locks = [FileLock(_lock_file(name)) for name in names]
    while True:
        for number, lock in enumerate(locks):
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield number
            finally:
                lock.release()
            return
        time.sleep(_RETRY_SECONDS)


def _lock_file(name: str) -> Path:
    owner = ""
    # Each batch job on a node has its own control group, and counts its GPUs from 0.
    with suppress(OSError, KeyError):
        owner = MEMBERSHIP.read_text()
        owner += getpass.getuser()
    digest = hashlib.sha256(f"{owner} {name}".encode()).hexdigest()[:16]
    return Path(tempfile.gettempdir(), f"lymph-tf-{digest}.lock")
