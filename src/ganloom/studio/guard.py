"""What stands between a browser and Gradio: whose requests are answered, and which files are served."""

import shutil
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ganloom.base.progress import in_notebook
from ganloom.studio.login import Login
from ganloom.studio.results import write_zip
from ganloom.studio.workspace import FILE_ROUTE, Workspace, medium_shown

# The page loads nothing from elsewhere. Gradio's own scripts are inline, and compile templates.
PAGE_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
NOTEBOOKS = (
    " http://localhost:* http://127.0.0.1:* vscode-file: vscode-webview:"
    " https://colab.research.google.com https://*.googleusercontent.com"
)
# A run may come from a stranger, so its report gets none of the studio's rights.
DOCUMENT_POLICY = "sandbox allow-scripts; default-src data: 'unsafe-inline'"


def middleware(workspace: Workspace, password: str | None, loopback: Collection[str]) -> list[Middleware]:
    """Without a password, it answers only to the `loopback` names. Colab's proxy admits only its user."""
    hosts = None if password or "google.colab" in sys.modules else loopback
    login = Login(password) if password else None
    return [Middleware(Guard, workspace, hosts, login, PAGE_POLICY + NOTEBOOKS * in_notebook())]


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        workspace: Workspace,
        hosts: Collection[str] | None,
        login: Login | None,
        policy: str,
    ) -> None:
        self.app, self.workspace, self.hosts, self.login, self.policy = app, workspace, hosts, login, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        if scope["type"] != "http":  # the page uses no WebSocket
            return

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                file, headers = _file_in(scope), MutableHeaders(scope=message)
                is_document = file and not medium_shown(file)
                headers["Content-Security-Policy"] = DOCUMENT_POLICY if is_document else self.policy
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        answer = self._refusal(scope) or (self.login and await self.login.answer(Request(scope, receive)))
        # Gradio would also serve its cache, and fetch from other servers.
        if not answer and scope["path"].startswith(("/gradio_api/file", "/gradio_api/proxy")):
            answer = await run_in_threadpool(self._served, _file_in(scope))
        await (answer or self.app)(scope, receive, send_with_policy)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "")
        # Another site can point a name of its own at this machine, and its pages would then pass for ours.
        if self.hosts and not {host, host.rpartition(":")[0]} & {*self.hosts}:
            return PlainTextResponse("Open the studio by the address that it printed.", 403)
        is_visit = scope["method"] == "GET" and path == "/" and headers.get("sec-fetch-mode") == "navigate"
        if _is_from_another_page(headers) and not is_visit:
            return PlainTextResponse("Other pages cannot use the studio.", 403)
        return None

    def _served(self, file: Path | None) -> Response:
        """A result's folder comes as a zip."""
        if file and self.workspace.may_serve(file):
            if file.is_file():
                return FileResponse(
                    file, headers={"Cache-Control": "no-cache"}
                )  # another run may take its place
            if file.is_dir() and file.is_relative_to(self.workspace.made):
                write_zip(file, packed := Path(tempfile.mkdtemp(), "result.zip"), self.workspace.may_serve)
                return FileResponse(packed, background=BackgroundTask(shutil.rmtree, packed.parent))
        return PlainTextResponse("The studio serves only the runs and results in its folder.", 403)


def _is_from_another_page(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only to the loopback address and over HTTPS."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _file_in(scope: Scope) -> Path | None:
    route = f"/{FILE_ROUTE}"
    return Path(scope["path"].removeprefix(route)) if scope["path"].startswith(route) else None
