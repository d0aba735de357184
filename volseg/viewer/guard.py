"""What keeps the web viewer to the user who started it."""

import logging
import secrets
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

HEADERS = {
    # Vue compiles its template in the browser, hence the eval. Nothing can be loaded from, or sent to, elsewhere.
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'self'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: web.Application, key: str) -> None:
    """Refuse the page to whoever lacks the key, and the socket to other pages. The socket itself asks for the key."""

    @web.middleware
    async def check(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        # Compared as text, so that no header needs to be well formed. A proxy in front may speak https.
        own = {f"{scheme}://{request.host}" for scheme in ("http", "https")}
        if not own.issuperset(request.headers.getall("Origin", ())):
            raise web.HTTPForbidden(text="Other pages cannot use this viewer.")
        if request.path.lower().endswith((".html", "/")):
            if not secrets.compare_digest(request.query.get("key", "").encode(errors="replace"), key.encode()):
                raise web.HTTPForbidden(text="Open the whole address that volseg printed, with its key.")
            if "secret" not in request.query:
                # trame wipes its `secret` from the address bar; `key` stays there, so that reloading works.
                raise web.HTTPFound(f"index.html?key={key}&secret={key}")
        if request.path == "/ws" and not web.WebSocketResponse().can_prepare(request):  # wslink would raise
            raise web.HTTPBadRequest(text="This address takes a WebSocket.")
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app.middlewares.append(check)
    app.on_response_prepare.append(add_headers)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A request that is not HTTP gets its 400, and needs no traceback in the user's terminal."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
