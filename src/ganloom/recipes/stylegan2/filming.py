"""Films that pass through chosen pictures on a closed curve."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.data.items import is_path
from ganloom.data.sources import files_in
from ganloom.media.kinds import medium_by_name
from ganloom.media.music import Rhythm, rhythm_of
from ganloom.media.pictures import PictureLike, lifted_from_white, opaque, to_pil
from ganloom.recipes.stylegan2 import pacing
from ganloom.recipes.stylegan2.arguments import USUAL_FRAMES, require_frame_for_each_stop
from ganloom.recipes.stylegan2.finding import Finding, Matching
from ganloom.recipes.stylegan2.latent_space import catmull_rom, crossfade
from ganloom.recipes.stylegan2.spec import Drawn
from ganloom.recipes.stylegan2.tools import Interpolate

USUAL_STOPS = 6
SECONDS_A_STOP = 4  # of music
PARTS, FEWEST_PARTS = 24, 8  # of a leg, over which the picture's change is measured
MEASURED_SIDE = 64  # pixels


class Film(NamedTuple):
    frames: Iterator[Image.Image]  # each is drawn when it is asked for
    length: int
    notes: list[str]


class Filming(Finding):
    def interpolate(self, **options: Any) -> list[Image.Image]:
        """A loop's frames. The keywords are the flags of `ganloom stylegan2 interpolate`.

        `fps` also sets the duration that Pillow saves. For a file with `music`, use `ganloom.run_tool`.
        """
        if name := min(options.keys() & {"atlas", "as_frames", "quality"}, default=None):
            raise InputError(f"{name} is about files, which `ganloom.run_tool` writes. Leave it out here.")
        film = self.film(
            request := Interpolate.of({n: v for n, v in options.items() if v is not None}, "interpolate")
        )
        pictures = list(film.frames)
        for picture in pictures if options.get("fps") else ():
            picture.info["duration"] = 1000 / request.fps
        return pictures

    def film(self, request: Interpolate) -> Film:
        rhythm = rhythm_of(Path(request.music), request.fps) if request.music else None
        frames = len(rhythm.loudness) if rhythm else request.length or USUAL_FRAMES
        usual = max(2, round(frames / request.fps / SECONDS_A_STOP)) if rhythm else USUAL_STOPS
        pictures = _listed(request.through)
        stops, notes = len(pictures) or request.stops or usual, self.notes_on_size(request.size)
        require_frame_for_each_stop(frames, stops)
        if pictures:
            found = [self.find(picture, Matching.of(request)) for picture in pictures]
            for number, (picture, one) in enumerate(zip(pictures, found, strict=True), 1):
                notes += one.notes(str(picture) if is_path(picture) else f"Picture {number}")
        if rhythm and not rhythm.beats.any():
            notes.append(f"No beat was found in {request.music}, so the film follows only its loudness.")

        @lru_cache(8)
        def stop(index: int) -> tuple[Tensor, list[Tensor]]:
            chosen = request.model_dump(include={"seed", "truncation", "label"})
            usual = Drawn(model="", index=index, noise="stored", **chosen)
            return self.inputs_of(found[index].drawn if pictures else usual)

        @torch.no_grad()
        def picture_at(leg: int, t: float) -> Tensor:
            styles = catmull_rom(lambda index: stop(index)[0], stops, leg, t)
            pairs = zip(stop(leg)[1], stop((leg + 1) % stops)[1], strict=True)
            return lifted_from_white(
                self.synthesise(styles, [crossfade(*pair, t) for pair in pairs])[0]
            ).cpu()

        stop(0)  # refuses a wrong label now
        places = current_sink().track(
            _places(picture_at, stops, frames, rhythm), frames, "interpolating", "frame"
        )
        return Film(
            (to_pil(self.delivered(picture_at(*place), request.size)) for place in places), frames, notes
        )


def _places(
    picture_at: Callable[[int, float], Tensor], stops: int, frames: int, rhythm: Rhythm | None
) -> Iterator[pacing.Place]:
    """With only a few frames for each stop, there is no speed to even out."""
    parts = min(PARTS, frames // stops)
    if parts < FEWEST_PARTS and rhythm is None:
        return pacing.uniform(stops, frames)

    def thumbnail(leg: int, part: int) -> Tensor:
        picture = opaque(picture_at(leg, part / parts).clamp(-1, 1))
        return F.avg_pool2d(picture, max(1, min(picture.shape[1:]) // MEASURED_SIDE))

    changes = [
        [float(torch.dist(a, b)) for a, b in pairwise(thumbnail(leg, part) for part in range(parts + 1))]
        for leg in current_sink().track(range(stops), stops, "measuring", "stop")
    ]
    return pacing.paced(np.array(changes), frames, rhythm)


def _listed(given: list[Any]) -> list[PictureLike]:
    """A folder stands for its pictures, in the order of their names."""
    pictures: list[PictureLike] = []
    for one in given:
        if is_path(one) and (folder := Path(one)).is_dir():
            pictures += [folder / name for name in files_in(folder) if medium_by_name(name) == "picture"]
        else:
            pictures.append(one)
    if given and len(pictures) < 2:
        raise InputError(f"--through has {len(pictures)} of the 2 pictures that a film needs. Give more.")
    return pictures
