"""Starting and closing the studio."""

import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from ganloom.base.errors import InputError, require_range
from ganloom.base.progress import in_notebook
from ganloom.studio import PASSWORD_VARIABLE
from ganloom.studio.workspace import LARGEST_UPLOAD_BYTES, Workspace

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


class Studio:
    """A server that runs in the background."""

    def __init__(self, page: Any, workspace: Workspace) -> None:
        self._page, self._workspace = page, workspace
        self.url: str = page.share_url or page.local_url

    def wait(self) -> None:
        """Until Ctrl-C, which closes it."""
        with self, suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)

    def close(self) -> None:
        """Runs go on training."""
        self._workspace.workers.close()
        self._workspace.painter.close()
        self._page.close(verbose=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ipython_display_(self) -> None:
        """The page is in the cell already."""


def open_studio(
    folder: str | Path = ".",
    *,
    port: int | None = None,
    browser: bool = True,
    host: str = "127.0.0.1",
    share: bool = False,
    password: str | None = None,
) -> Studio:
    """Serve the studio over a folder of runs, and show it in a browser, or in the notebook's cell.

    It returns at once. The result has `url`, `wait()` and `close()`.
    """
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    if (share or host not in LOOPBACK) and not password:
        raise InputError(
            f"With {'--share' if share else f'--host {host}'}, others can reach the studio, so it needs a "
            f"password. Put one in ${PASSWORD_VARIABLE}, or in Python give password."
        )
    if port is not None:
        require_range("port", port, 1, 65535)
    if not find_spec("gradio"):
        raise InputError("The studio needs Gradio. Install it with `pip install 'ganloom[studio]'`.")
    from ganloom.studio import guard, page

    workspace = Workspace(Path(folder))
    blocks = page.build(workspace, has_password=bool(password))
    try:
        # Gradio takes what is left out here from the environment, and in Colab it shares by default.
        blocks.launch(
            server_name=host,
            server_port=port,
            share=share,
            app_kwargs={"middleware": guard.middleware(workspace, password, LOOPBACK)},
            max_file_size=LARGEST_UPLOAD_BYTES,
            inbrowser=browser and not in_notebook(),
            inline=in_notebook(),
            height=800,
            prevent_thread_lock=True,
            quiet=True,
            footer_links=[],
            enable_monitoring=False,
            mcp_server=False,
            num_workers=0,
            run_history=False,
            ssr_mode=False,
            **page.looks(),
        )
    except OSError:
        raise InputError(
            f"Cannot listen on {host}{f' at port {port}' if port else ''}. The port may be in use, "
            "or the address not this machine's. Choose another --port or --host."
        ) from None
    return Studio(blocks, workspace)
