"""Runs the workbench on this machine's loopback address."""

import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from typing import Self

from waitress import wasyncore
from waitress.server import create_server

from lymph_tf.errors import InputError
from lymph_tf.store.cache import Cache, key_of
from lymph_tf.store.paths import PathLike
from lymph_tf.viewer.app import make_app
from lymph_tf.viewer.desk import Desk
from lymph_tf.viewer.library import Library

_HOST = "127.0.0.1"
_THREADS = 8  # a browser sends six requests at once, so a save never waits behind tiles
_USUAL_PORTS = range(20_000, 30_000)  # below those that systems hand out for outgoing connections
_POLL = 0.2  # seconds until a stop is noticed


class Workbench:
    """A running workbench. Use it in a `with` statement, or call `close`.

    It takes the arguments of `view`, and serves in the background.

    Attributes:
        url: Its address, with the token that every request needs.
    """

    def __init__(
        self,
        out: PathLike,
        *,
        library: PathLike | None = None,
        port: int | None = None,
        blind: bool = False,
        slides: PathLike | None = None,
    ) -> None:
        desk = Desk(out, Cache.at(), Library(library) if library else None)
        if slides:
            desk.remember_folder(desk.look_in(slides))
        token, listener = secrets.token_urlsafe(24), _listen(port, desk)
        self.url = f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}"
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # waiting tiles are no news
        self._channels: dict[int, wasyncore.dispatcher] = {}
        app = make_app(desk, token, blind)
        self._server = create_server(app, self._channels, sockets=[listener], threads=_THREADS)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self) -> None:
        """Serve until Ctrl-C, or until another thread calls `close`."""
        with self, suppress(KeyboardInterrupt):
            while not self._stopping.wait(_POLL):
                pass

    def close(self) -> None:
        """Stop serving."""
        self._stopping.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._stopping.is_set():
            wasyncore.loop(_POLL, use_poll=True, map=self._channels, count=1)
        self._server.task_dispatcher.shutdown()
        wasyncore.close_all(self._channels)


def open_browser(url: str) -> None:
    """Open the user's browser. With no screen, a text browser would take over the terminal."""
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    if sys.platform != "linux" or any(map(os.environ.get, screens)):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _listen(port: int | None, desk: Desk) -> socket.socket:
    if port is None:
        # A browser keeps a reviewer's place for each port, so a folder has a port of its own.
        usual = _USUAL_PORTS[int(key_of(str(desk.folder)), 16) % len(_USUAL_PORTS)]
        with suppress(OSError):
            return socket.create_server((_HOST, usual))
    try:
        return socket.create_server((_HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"--port {port}: it is in use, or not open to you. Give another, from 1024 to 65535."
        ) from error
