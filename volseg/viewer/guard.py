"""What keeps the web viewer to the user who started it."""

import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from aiohttp import web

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
        if "Origin" in request.headers and urlsplit(request.headers["Origin"]).netloc != request.host:
            raise web.HTTPForbidden(text="Other pages cannot use this viewer.")
        if request.path.lower().endswith((".html", "/")):
            if not secrets.compare_digest(request.query.get("key", "").encode(errors="replace"), key.encode()):
                raise web.HTTPForbidden(text="Open the whole address that volseg printed, with its key.")
            if "secret" not in request.query:
                # trame wipes its `secret` from the address bar; `key` stays there, so that reloading works.
                raise web.HTTPFound(f"index.html?key={key}&secret={key}")
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app.middlewares.append(check)
    app.on_response_prepare.append(add_headers)
