"""The studio's password. Gradio's own login wants a name too, and leaves some of its routes open."""

import secrets
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from ganloom.base.progress import in_notebook
from ganloom.studio.views import render

LONGEST_FORM = 10_000  # bytes
STARTING = "/gradio_api/startup-events"  # which Gradio asks itself for, and which tells nothing


class Login:
    def __init__(self, password: str) -> None:
        self.password, self.sessions = password.encode(), set[str]()

    async def answer(self, request: Request) -> Response | None:
        """None for a request that may go on to the studio."""
        cookie = f"ganloom-{request.scope['server'][1]}"  # a host's cookies are shared among its ports
        path, session = request.scope["path"], request.cookies.get(cookie, "")
        if (request.method, path) == ("POST", "/login"):
            return await self._sign_in(request, cookie)
        if (request.method, path) == ("POST", "/logout"):
            self.sessions.discard(session)
            return RedirectResponse("./", 303)
        if session in self.sessions or path == STARTING:
            return None
        if path in ("/", "/login"):
            return HTMLResponse(render("login", request.url.query))
        return PlainTextResponse("Sign in first.", 401)

    async def _sign_in(self, request: Request, cookie: str) -> Response:
        is_short = int(request.headers.get("content-length", LONGEST_FORM)) < LONGEST_FORM
        form = parse_qs((await request.body()).decode(errors="replace")) if is_short else {}
        if not secrets.compare_digest(form.get("password", [""])[0].encode(), self.password):
            return HTMLResponse(render("login", request.url.query, is_wrong=True), 401)
        self.sessions.add(session := secrets.token_urlsafe(32))
        response, is_framed = RedirectResponse(f"./?{request.url.query}", 303), in_notebook()
        response.set_cookie(
            cookie, session, httponly=True, secure=is_framed, samesite="none" if is_framed else "lax"
        )
        return response
