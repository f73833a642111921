"""The real command, and a real browser. The benchmark uses these too."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
PATIENCE = 120_000  # milliseconds
expect.set_options(timeout=PATIENCE)


@contextmanager
def studio_command(folder, host="127.0.0.1", **options):
    """Gives its address, and ends it as Ctrl-C in its terminal would."""
    with socket.create_server((host, 0)) as free:
        port = free.getsockname()[1]
    words = [
        sys.executable,
        "-m",
        "ganloom",
        "studio",
        folder.name,
        "--no-browser",
        f"--port={port}",
        f"--host={host}",
    ]
    # A shell starts its background jobs with Ctrl-C ignored, and their children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    options |= {"stdout": subprocess.PIPE, "text": True, "start_new_session": True, "preexec_fn": heed}
    with subprocess.Popen(words, cwd=folder.parent, **options) as process:
        try:
            url = f"http://{host}:{port}/"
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
        page.set_default_timeout(PATIENCE)
        yield page


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).first.click()


def download(page, name):
    with page.expect_download() as started:
        click(page, name, "link")
    return Path(started.value.path()).read_bytes()


def use(page, run, tool, recipe=None):
    recipe = recipe or run.removeprefix("old/")
    expect(page.locator("[data-form]:visible")).to_be_visible()
    if not page.get_by_role("combobox", name="run", exact=True).input_value().startswith(run):
        choose(page, "run", run)
    page.locator("#tools").get_by_text(tool, exact=True).click()
    expect(page.locator(f"[data-form$='{tool}'][data-form^='{recipe}']")).to_be_visible()


def field(page, label):
    return page.get_by_label(label).locator("visible=true").first


def make(page, command, button="Make"):
    click(page, button)
    expect(newest := page.locator(".result:visible").first).to_contain_text(command)
    return newest


def with_address(page):
    """The address follows the page on a timer of 100 ms, which fires before this longer one."""
    page.evaluate("new Promise((done) => setTimeout(done, 150))")
    return page
