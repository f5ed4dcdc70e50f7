"""Hands tasks to workers several at a time, since a round trip costs more than a small task."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from lymph_tf.errors import SlideError

_T = TypeVar("_T")
_R = TypeVar("_R")
_RUN_SECONDS = 0.2  # a hundred round trips, and yet too short to leave a worker idle for long


def run_for_a_moment(function: Callable[[_T], _R], tasks: Sequence[_T]) -> list[_R | SlideError]:
    """Run the first task, and then as many more as fit in a moment. Return their results."""
    results: list[_R | SlideError] = []
    end = time.monotonic() + _RUN_SECONDS
    for task in tasks:
        try:
            results.append(function(task))
        except SlideError as error:
            results.append(error)
        if time.monotonic() > end:
            break
    return results


class Backlog:
    """The numbers of the tasks that wait, for threads to take from and to give back to."""

    def __init__(self, tasks: int, takers: int) -> None:
        self._waiting, self._takers = deque(range(tasks)), takers
        self._open_runs = 0  # those that may yet give tasks back
        self._changed = threading.Condition()

    def take(self, most: int) -> list[int]:
        """Take up to `most` tasks, and leave the others their share. Empty if all are taken."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or not self._open_runs)
            share = -(-len(self._waiting) // self._takers)
            run = [self._waiting.popleft() for _ in range(min(most, share))]
            self._open_runs += bool(run)
            return run

    def finish(self, undone: Sequence[int]) -> None:
        """End a run that was taken, and give back the tasks that it did not reach."""
        with self._changed:
            self._waiting.extendleft(reversed(undone))
            self._open_runs -= 1
            self._changed.notify_all()
