"""The program of the studio's workers. It answers each line of JSON with progress, and then one answer."""

import io
import json
import os
import sys
import traceback
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import ganloom.api.tools  # before the first job waits for it
from ganloom import cli
from ganloom.backend.threads import free_cores, num_threads
from ganloom.base.errors import InputError, split_error
from ganloom.base.progress import ProgressSink, reporting_to
from ganloom.media import usual_suffix
from ganloom.media.pictures import from_pil, to_pil
from ganloom.storage.model import Model
from ganloom.studio.survey import data_url, survey, url_of_image


def run(words: list[str], report: Callable[[str, int, int], object]) -> dict[str, Any]:
    """What `ganloom WORDS` prints: its "output", its "remarks", and the "error" that it ends with."""
    with (
        num_threads(free_cores(torch.get_num_threads())),  # a run may be training
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(io.StringIO()) as remarks,
        reporting_to(ProgressSink(report)),
    ):
        status = cli.main(words)
    said, error = split_error(remarks.getvalue()) if status else (remarks.getvalue(), "")
    return {"output": output.getvalue(), "remarks": said, "error": error}


def draw(words: list[str], version: str) -> dict[str, Any]:
    """The "file" that `ganloom WORDS --out FILE` writes, its "suffix", and a "view" of it for a browser."""
    options = vars(_parser().parse_args([*words, "--out", ""]))
    model = _loaded(options["model"], version)
    given = {name: value for name, value in options.items() if name not in ("handler", "model", "out")}
    image = ganloom.run_tool(" ".join(words[:2]), model, **given).content
    with TemporaryDirectory() as folder:
        ganloom.save(image, file := Path(folder, f"picture{usual_suffix(image)}"))
        view = url_of_image(to_pil(from_pil(image)), lossless=True)
        return {"file": data_url(file.read_bytes()), "suffix": file.suffix, "view": view}


@cache
def _parser() -> ArgumentParser:
    return cli.build_parser([])


@lru_cache(1)
def _loaded(path: str, version: str) -> Model:
    """The version only tells the weights apart."""
    torch.set_num_threads(1)  # beside a busy browser or a run, threads would mostly wait for each other
    return ganloom.load(path)


def main() -> None:
    # Whatever libraries and child processes print must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=answers, flush=True)

    for request in map(json.loads, sys.stdin):
        try:
            if "survey" in request:
                send(survey(Path(request["survey"]), request.get("unpack_to")))
            elif "draw" in request:
                with reporting_to(ProgressSink(lambda *progress: None)):
                    send(draw(request["draw"], request["version"]))
            else:
                send(run(request["words"], lambda *progress: send({"progress": progress})))
        except BrokenPipeError:
            return
        except (InputError, OSError) as error:
            send({"error": str(error)})
        except Exception as error:
            traceback.print_exc()
            send({"error": f"{type(error).__name__}: {error}. The studio's terminal has the details."})


if __name__ == "__main__":
    main()
