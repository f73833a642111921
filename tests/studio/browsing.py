"""The real command, and a real browser. The benchmark uses these too."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")


@contextmanager
def studio_command(folder, **options):
    """Gives its address, and ends it as Ctrl-C in its terminal would."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [sys.executable, "-m", "ganloom", "studio", folder.name, "--no-browser", f"--port={port}"]
    # A shell starts its background jobs with Ctrl-C ignored, and their children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options |= {"stdout": subprocess.PIPE, "text": True, "start_new_session": True, "preexec_fn": heed}
    with subprocess.Popen(words, cwd=folder.parent, **options) as process:
        try:
            url = f"http://127.0.0.1:{port}/"
            assert url in process.stdout.readline()
            yield url
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()


@contextmanager
def browser_page():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(120_000)
        yield page


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).first.click()
