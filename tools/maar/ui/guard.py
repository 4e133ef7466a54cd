"""Keeps other web pages and other users of this machine out.

Browsers send a cookie to every port of a host, so another user's server could collect one. The
cookie therefore opens only the empty page. Data takes the token, which the page keeps in its
origin's storage and sends as a header that no other origin can set.
"""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

LOOPBACK = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, port: int) -> None:
        self._token = secrets.token_urlsafe(32)
        self._cookie_name, self._cookie = f"maar-ui-{port}", secrets.token_urlsafe(16)
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}
        self.address = f"http://{LOOPBACK}:{port}/?token={self._token}"

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # A name that an outsider points at 127.0.0.1 would make their page our origin.
        host = request.headers.get("Host", "")
        if host not in self._hosts:
            raise web.HTTPForbidden(text="Open the address that maar ui printed.\n")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Other sites may not use maar ui.\n")
        is_for_data = request.match_info.route.name not in ("page", "static")
        credential = request.headers.get("Authorization", "")
        if is_for_data and not _same(credential, f"Bearer {self._token}"):
            raise web.HTTPUnauthorized(text="Open the address that maar ui printed.\n")
        return await handler(request)

    def admits_to_page(self, request: web.Request) -> bool:
        if "token" in request.query:
            return _same(request.query["token"], self._token)
        return _same(request.cookies.get(self._cookie_name, ""), self._cookie)

    def remember(self, response: web.StreamResponse) -> None:
        response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="Lax")


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
