"""Keeps patients' images from other users of this machine, and from other sites in a browser."""

import secrets
from urllib.parse import urlsplit

from flask import Flask, Response, request

# With any port, since a tunnel's near end may have another.
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src 'self' data:; script-src 'self'; connect-src 'self'; "
        "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; "
        "form-action 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def guard(app: Flask, token: str) -> None:
    """Refuse each request that lacks the token, or names another host or origin."""

    @app.before_request
    def check() -> Response | None:
        if refusal := _refusal(token):
            return Response(refusal, 403, mimetype="text/plain")
        return None

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _refusal(token: str) -> str:
    host = request.headers.get("Host", "")
    if not _is_loopback(host):
        return "The workbench answers only at 127.0.0.1 or localhost. From afar, use an SSH tunnel."
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return "The workbench answers only its own page."
    given = request.args.get("token", "")
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        return "Open the whole address that `lymph-tf view` printed. Each start has a new token."
    return ""


def _is_loopback(host: str) -> bool:
    try:
        return "@" not in host and urlsplit(f"//{host}").hostname in _LOOPBACK
    except ValueError:
        return False
