"""How soon the studio answers, in Chromium: python -m benchmarks.studio RUN

RUN is a finished run that draws pictures. It is copied 200 times, without its checkpoints.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from ganloom.demo import PHOTO
from tests.studio.browsing import browser_page, click, studio_command

RUNS, REPEATS = 200, 5


@contextmanager
def timing(times: dict[str, list[float]], name: str):
    started = time.monotonic()
    yield
    times.setdefault(name, []).append(time.monotonic() - started)


def shown(page, selector: str, count: int = 1) -> None:
    """Looks at each frame, where Playwright's own waiting backs off."""
    page.wait_for_function(
        "([selector, count]) => [...document.querySelectorAll(selector)]"
        ".filter((e) => e.offsetParent && e.naturalWidth !== 0).length >= count",
        arg=[selector, count],
    )


def use(page, times: dict[str, list[float]], when: str, first_seed: int) -> None:
    for seed in range(first_seed, first_seed + REPEATS):
        click(page, "Runs", "tab")
        with timing(times, f"a run opens, {when}"):
            page.locator(".card", has_text="run-0").first.click()
            shown(page, ".charts svg, .facts")
        with timing(times, f"the list of {RUNS} opens, {when}"):
            click(page, "← All runs")
            shown(page, ".card", RUNS)
        click(page, "Make", "tab")
        page.get_by_label("count").locator("visible=true").fill("1")
        page.get_by_label("seed").locator("visible=true").fill(str(seed))
        with timing(times, f"a sample appears, {when}"):
            click(page, "Make")
            shown(page, f"img[alt^='sample-{seed}-']")


def main(run: Path) -> None:
    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as scratch, browser_page() as page:
        folder = Path(scratch) / "runs"
        for _ in range(REPEATS):
            started = time.monotonic()
            with studio_command(folder) as url:
                page.goto(url)
                shown(page, "#path input, #path textarea")
                times.setdefault("usable after the command", []).append(time.monotonic() - started)
                page.goto("about:blank")
        for number in range(RUNS):
            shutil.copytree(
                run, folder / f"run-{number}", ignore=shutil.ignore_patterns("checkpoints", "data")
            )
        started = time.monotonic()
        with studio_command(folder) as url:
            page.goto(url)
            shown(page, ".card", RUNS)
            times[f"the list of {RUNS} is there after the command"] = [time.monotonic() - started]
            time.sleep(5)  # its worker loads torch
            use(page, times, "idle", 0)
            words = ["train", "singan", PHOTO, "--out", Path(scratch) / "busy", "--train.threads=2"]
            with subprocess.Popen(
                [sys.executable, "-m", "ganloom", *words], stdout=subprocess.DEVNULL
            ) as busy:
                time.sleep(10)
                use(page, times, "while training", REPEATS)
                busy.kill()
            page.goto("about:blank")
    for name, seconds in times.items():
        print(f"{name:48} median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
