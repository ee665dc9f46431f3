"""Who may talk to the server: only a page that was opened at its secret address."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
"""On any port, since the near end of an SSH tunnel may have another."""
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


class Guard:
    """The token is the first part of every path. A cookie would go to other local ports too."""

    def __init__(self, app: ASGIApp) -> None:
        self.app, self.token = app, secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)
        """Leads to the token, once. It is for the browser's command line, which others can read."""

    def _own_answer(self, headers: Headers, path: str) -> Response | None:
        host, (key, slash, _) = headers.get("host", ""), path[1:].partition("/")
        if not OWN_HOST.fullmatch(host):
            return PlainTextResponse("cyctrack answers only at 127.0.0.1 or localhost", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("cyctrack answers only its own page", 403)
        if self.ticket and _same(key, self.ticket):
            self.ticket = None
        elif not _same(key, self.token):
            return PlainTextResponse("open the whole address that cyctrack edit printed", 403)
        elif slash:
            return None
        return RedirectResponse(f"/{self.token}/", 303)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._own_answer(Headers(scope=scope), scope["path"]) or self.app
        await app({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)
