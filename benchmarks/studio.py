"""How soon the studio answers, in Chromium: python -m benchmarks.studio RUN

RUN is a finished StyleGAN2 run. It is copied 200 times, without its checkpoints.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from ganloom.demo import PHOTO
from tests.studio.browsing import browser_page, click, field, studio_command

RUNS, REPEATS = 200, 5


# In the page, since Playwright itself takes long to find a button among 200.
WAIT = """async ([selector, count, clicked]) => {
    const visible = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.offsetParent);
    const started = performance.now();
    if (clicked) visible(clicked)[0].click();
    while (visible(selector).filter((e) => e.naturalWidth !== 0).length < count)
        await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return (performance.now() - started) / 1000;
}"""


def shown(page, selector: str, count: int = 1, clicked: str = "") -> float:
    """Seconds until so many are drawn."""
    return page.evaluate(WAIT, [selector, count, clicked])


DRAG = """async (slider) => {
    const picture = document.querySelector(".stage img"), before = picture.dataset.shows;
    const started = performance.now();
    slider.stepUp();
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    while (picture.dataset.shows === before) await new Promise(requestAnimationFrame);
    return (performance.now() - started) / 1000;
}"""


def use(page, times: dict[str, list[float]], when: str, first_seed: int) -> None:
    for seed in range(first_seed, first_seed + REPEATS):
        click(page, "Runs", "tab")
        time.sleep(1)
        times[f"a run opens, {when}"].append(shown(page, ".facts", clicked=".card"))
        times[f"the list of {RUNS} opens, {when}"].append(shown(page, ".card", RUNS, "[data-action=list]"))
        click(page, "Make", "tab")
        field(page, "count").fill("1")
        field(page, "seed").fill(str(seed))
        time.sleep(1)
        sample = f"img[alt^='sample-{seed}-']"
        times[f"a sample appears, {when}"].append(shown(page, sample, clicked=".buttons .primary"))
    click(page, "Explore", "tab")
    page.wait_for_selector(".stage img[data-shows]")
    drags = [page.get_by_label("direction 1").evaluate(DRAG) for _ in range(1 + 2 * REPEATS)]
    times[f"a slider redraws the picture, {when}"] += drags[1:]  # the first finds the directions


def main(run: Path) -> None:
    times: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, browser_page() as page:
        folder = Path(scratch) / "runs"
        for _ in range(REPEATS):
            started = time.monotonic()
            with studio_command(folder) as url:
                page.goto(url)
                shown(page, "#path input, #path textarea")
                times["usable after the command"].append(time.monotonic() - started)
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
                try:
                    time.sleep(10)
                    use(page, times, "while training", REPEATS)
                finally:
                    busy.kill()
            page.goto("about:blank")
    for name, seconds in times.items():
        print(f"{name:48} median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
