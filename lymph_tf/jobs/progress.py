"""A progress bar on a terminal, and a line now and then in a log file."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("lymph_tf")
_LOG_SECONDS = 30


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[float, str], None]]:
    """Yields a function that takes the number of tasks done and a remark."""
    if not sys.stderr.isatty():
        log.info("%s (%d)", label, total)
        last = time.monotonic()

        def write(done: float, remark: str) -> None:
            nonlocal last
            if time.monotonic() - last > _LOG_SECONDS:
                last = time.monotonic()
                log.info("%s: %.0f%% %s", label, 100 * done / total, remark)

        yield write
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[remark]}", markup=False))
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total, remark="")
        yield lambda done, remark: bar.update(task, completed=done, remark=remark)
