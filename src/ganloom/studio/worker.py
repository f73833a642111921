"""The program of the studio's workers. It answers each line of JSON with progress, and then one answer."""

import base64
import io
import json
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import ganloom.api.tools  # noqa: F401 (loaded before the first job waits for it)
from ganloom import cli
from ganloom.base.errors import InputError, split_error
from ganloom.base.progress import ProgressSink, reporting_to
from ganloom.data.changes import facts_of
from ganloom.data.scales import scale_of
from ganloom.data.sources import Source
from ganloom.media.picture_files import UnreadablePicture
from ganloom.media.pictures import decode_picture, to_pil

MOST_SURVEYED, MOST_THUMBNAILS = 200, 24
PICTURE_SIDE, THUMBNAIL_SIDE = 1600, 160


def run(words: list[str], report: Callable[[str, int, int], object]) -> dict[str, Any]:
    """What `ganloom WORDS` prints: its "output", its "remarks", and the "error" that it ends with."""
    with (
        redirect_stdout(io.StringIO()) as output,
        redirect_stderr(io.StringIO()) as remarks,
        reporting_to(ProgressSink(report)),
    ):
        status = cli.main(words)
    said, error = split_error(remarks.getvalue()) if status else (remarks.getvalue(), "")
    return {"output": output.getvalue(), "remarks": said, "error": error}


def survey(path: Path) -> dict[str, Any]:
    """Of files spread over the data: the count of each of their "media", and some "pictures" as URLs.

    A single picture comes large, and with its own "size".
    """
    source = Source(path, may_be_one_file=path.suffix.lower() != ".zip")
    names = source.names[:: -(-len(source.names) // MOST_SURVEYED) or 1]
    pictures = [name for name in names if source.medium(name) == "picture"]
    found: dict[str, Any] = {"media": Counter(filter(None, map(source.medium, names))), "pictures": []}
    side = PICTURE_SIDE if len(names) == 1 else THUMBNAIL_SIDE
    for name in pictures[:: len(pictures) // MOST_THUMBNAILS or 1][:MOST_THUMBNAILS]:
        with suppress(OSError, UnreadablePicture):  # `check` names it
            scale = scale_of(path, {name: facts_of(content := source.read(name))})
            pixels, (height, width) = decode_picture(content, side // 2, scale)
            (image := to_pil(pixels)).thumbnail((side, side))
            image.save(file := io.BytesIO(), "WEBP", quality=90, method=0)
            found["pictures"].append("data:image/webp;base64," + base64.b64encode(file.getvalue()).decode())
            found |= {"size": [width, height]} if len(names) == 1 else {}
    return found


def main() -> None:
    # Whatever libraries and child processes print must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=answers, flush=True)

    for request in map(json.loads, sys.stdin):
        try:
            if "survey" in request:
                send(survey(Path(request["survey"])))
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
