"""What keeps the web viewer to the user who started it."""

import logging
import math
import secrets
import sys
import time
from collections.abc import Awaitable, Callable

from aiohttp import ClientConnectionResetError, web
from aiohttp.http import HttpProcessingError

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

HEADERS = {
    # Vue compiles its template in the browser, hence the eval. Nothing can be loaded from, or sent to, elsewhere.
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'self'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Refuses the page to whoever lacks the key, and the socket to other pages. The socket itself asks for the key.

    Attributes
    ----------
    left_at
        When the last socket closed; infinite while one is open, and before the first.
    """

    def __init__(self) -> None:
        self.key, self.left_at = secrets.token_hex(16), math.inf
        self._ticket: str | None = None
        self._sockets = 0

    def ticket(self) -> str:
        """Stands for the key once. A browser's command line, which other users can read, gets this."""
        self._ticket = secrets.token_hex(16)
        return self._ticket

    def protect(self, app: web.Application) -> None:
        @web.middleware
        async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._admit(request)
            if request.path != "/ws":
                return await handler(request)
            self._sockets, self.left_at = self._sockets + 1, math.inf
            try:
                return await handler(request)
            finally:
                self._sockets -= 1
                self.left_at = math.inf if self._sockets else time.monotonic()

        async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(HEADERS)
            response.headers.popall("Set-Cookie", None)  # trame's holds the key, and would go to every local port

        app.middlewares.append(check)
        app.on_response_prepare.append(add_headers)
        for name in ("aiohttp.server", "wslink.protocol", "asyncio"):
            logging.getLogger(name).addFilter(_is_our_fault)

    def _admit(self, request: web.Request) -> None:
        # Compared as text, so that no header needs to be well formed. A proxy in front may speak https.
        own = {f"{scheme}://{request.host}" for scheme in ("http", "https")}
        if not own.issuperset(request.headers.getall("Origin", ())):
            raise web.HTTPForbidden(text="Other pages cannot use this viewer.")
        if request.path.lower().endswith((".html", "/")):
            given = request.query.get("key", "").encode(errors="replace")
            if has_ticket := bool(self._ticket) and secrets.compare_digest(given, str(self._ticket).encode()):
                self._ticket = None
            elif not secrets.compare_digest(given, self.key.encode()):
                raise web.HTTPForbidden(text="Open the whole address that volseg printed, with its key.")
            if has_ticket or "secret" not in request.query:
                # trame wipes its `secret` from the address bar; `key` stays there, so that reloading works.
                raise web.HTTPFound(f"index.html?key={self.key}&secret={self.key}")
        if request.path == "/ws" and not web.WebSocketResponse().can_prepare(request):  # wslink would raise
            raise web.HTTPBadRequest(text="This address takes a WebSocket.")


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A request that is not HTTP, or a page that closes in mid-answer, needs no traceback in the user's terminal."""
    return not isinstance((record.exc_info or sys.exc_info())[1], HttpProcessingError | ClientConnectionResetError)
