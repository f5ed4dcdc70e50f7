"""Serves a batch or a run for review."""

from lymph_tf.jobs.progress import log
from lymph_tf.store.paths import PathLike
from lymph_tf.viewer.server import Workbench, open_browser


def view(
    out: PathLike,
    *,
    library: PathLike | None = None,
    port: int | None = None,
    blind: bool = False,
    slides: PathLike | None = None,
    browser: bool = True,
) -> None:
    """Print the address of the review workbench, and serve it on this machine until Ctrl-C.

    Args:
        out: The folder that `predict` or `train` wrote. Reviews are stored in it.
        library: A run whose most similar labelled tiles and cases are shown beside each case.
        port: The port to listen on, or 0 for any. By default each folder has its own.
        blind: Hide the model's answer until a case is reviewed, with no switch to show it.
        slides: A folder to look in for slides that have been moved.
        browser: Open the address in a browser.
    """
    workbench = Workbench(out, library=library, port=port, blind=blind, slides=slides)
    print(workbench.url, flush=True)
    if browser:
        open_browser(workbench.url)
    log.info("Open that address to review. Each review is saved at once. Ctrl-C stops.")
    workbench.wait()
