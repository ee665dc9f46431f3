"""Listening on this machine alone, until the user stops it."""

import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from cyctrack.editor.guard import Guard
from cyctrack.editor.routes import application
from cyctrack.editor.session import Session
from cyctrack.errors import InputError

HOST = "127.0.0.1"
CLOSING_SECONDS = 1
"""For the requests that are under way."""


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"--port {port}: {cause}; choose another, or leave it out") from None
    # asyncio does this only for its own sockets. Without it, a small answer may wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def serve(session: Session, listener: socket.socket, ready: Callable[[str, str], None]) -> None:
    """`ready` is given the page's address, and one that leads there only once."""
    guard, root = Guard(application(session)), f"http://{HOST}:{listener.getsockname()[1]}"
    config = uvicorn.Config(
        guard,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=CLOSING_SECONDS,
    )
    with closing(session.tracker), suppress(KeyboardInterrupt):
        ready(f"{root}/{guard.token}/", f"{root}/{guard.ticket}/")
        uvicorn.Server(config).run([listener])
