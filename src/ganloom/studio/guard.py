"""What stands between a browser and Gradio: whose requests are answered, and which files are served."""

import secrets
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ganloom.base.progress import in_notebook
from ganloom.studio.workspace import FILE_ROUTE, Workspace, medium_shown

# The page loads nothing from elsewhere. Gradio's own scripts are inline, and compile templates.
PAGE_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'"
NOTEBOOKS = (
    " http://localhost:* http://127.0.0.1:* vscode-file: vscode-webview:"
    " https://colab.research.google.com https://*.googleusercontent.com"
)
# A run may come from a stranger, so its report gets none of the studio's rights.
DOCUMENT_POLICY = "sandbox allow-scripts; default-src data: 'unsafe-inline'"


def login(password: str) -> Callable[[str, str], bool]:
    return lambda name, given: secrets.compare_digest(given.encode(), password.encode())


def middleware(workspace: Workspace, hosts: Collection[str] | None) -> list[Middleware]:
    """`hosts` are the names that it may be called by. Colab's proxy has its own, and admits only its user."""
    hosts = None if "google.colab" in sys.modules else hosts
    return [Middleware(Guard, workspace, hosts, PAGE_POLICY + NOTEBOOKS * in_notebook())]


class Guard:
    def __init__(
        self, app: ASGIApp, workspace: Workspace, hosts: Collection[str] | None, policy: str
    ) -> None:
        self.app, self.workspace, self.hosts, self.policy = app, workspace, hosts, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                file, headers = _file_in(scope), MutableHeaders(scope=message)
                is_document = file and not medium_shown(file)
                headers["Content-Security-Policy"] = DOCUMENT_POLICY if is_document else self.policy
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        app = PlainTextResponse(refusal, 403) if (refusal := self._refusal(scope)) else self.app
        await app(scope, receive, send_with_policy)

    def _refusal(self, scope: Scope) -> str | None:
        headers, path = Headers(scope=scope), scope["path"]
        host = headers.get("host", "")
        # Another site can point a name of its own at this machine, and its pages would then pass for ours.
        if self.hosts and not {host, host.rpartition(":")[0]} & {*self.hosts}:
            return "Open the studio by the address that it printed."
        is_visit = scope["method"] == "GET" and path == "/" and headers.get("sec-fetch-mode") == "navigate"
        if _is_from_another_page(headers) and not is_visit:
            return "Other pages cannot use the studio."
        # Gradio would also serve its cache, and fetch from other servers.
        if path.startswith(("/gradio_api/file", "/gradio_api/proxy")):
            file = _file_in(scope)
            if not (file and self.workspace.may_serve(file)):
                return "The studio serves only the runs and results in its folder."
        return None


def _is_from_another_page(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only to the loopback address and over HTTPS."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _file_in(scope: Scope) -> Path | None:
    route = f"/{FILE_ROUTE}"
    return Path(scope["path"].removeprefix(route)) if scope["path"].startswith(route) else None
