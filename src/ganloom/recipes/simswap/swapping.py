"""Finding the faces to swap in a photo or a video, and putting the results back."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.base.progress import current_sink
from ganloom.base.warnings import warn
from ganloom.faces.data.crops import aligned_face
from ganloom.faces.data.templates import face_mask
from ganloom.faces.detecting.alignment import Placement
from ganloom.faces.detecting.detector import Detector, Face
from ganloom.faces.detecting.tracking import Tracker
from ganloom.faces.encoding.scores import cosines
from ganloom.faces.model import FaceModel
from ganloom.media.editing import edited_video
from ganloom.media.label import with_label
from ganloom.media.pictures import PictureLike, cover, opaque, read_picture, split_alpha
from ganloom.recipes.simswap.options import SwapOptions
from ganloom.recipes.simswap.pasting import Change, paste
from ganloom.recipes.simswap.skin import toned_like

MOST_ENLARGED = 8  # times the model's side. On a face beyond that, most of what one sees is the target's.


class NoFace(InputError):
    """A picture or video that can be read, but has no face to use."""


class Swapper:
    """Sources and persons are read once, for any number of targets."""

    def __init__(self, model: FaceModel, options: SwapOptions) -> None:
        sources, persons, match = _listed(options.source), _listed(options.person), options.match
        aligned, all_faces, finding = (
            options.aligned,
            options.all_faces,
            (options.detector, options.smallest_face),
        )
        if aligned and (all_faces or persons or any(finding)):
            raise InputError(
                "With --aligned, each picture is one face. "
                "Leave out --all-faces, --person, --detector and --smallest-face."
            )
        if all_faces and persons:
            raise InputError("--all-faces and --person each choose the faces. Give only one.")
        if len(sources) not in (1, len(persons) or 1):
            raise InputError(
                f"There are {len(sources)} sources. Give one --source, or one for each --person."
            )
        if match is not None and not persons:
            raise InputError("--match has an effect only with --person. Leave it out.")
        self.match = float(model.space.match) if match is None else match
        self.model, self.has_label = model, options.visible_label and (options.label_crops or not aligned)
        self.only_main = not all_faces and not persons
        self.detector = None if aligned else Detector(*finding).to(model.device)
        self.mask = face_mask(model.spec.side, model.spec.template)
        self.sources = self._main_faces(sources).expand(len(persons) or 1, -1, -1, -1)
        self.sources = self.sources if aligned else self._in_usual_light(self.sources)
        self.identities = model.encoder.vectors(self.sources.split(1))
        self.persons = model.encoder.vectors([self._main_faces(persons)]) if persons else None
        self.has_warned = False

    def photo(self, target: PictureLike) -> Tensor:
        if self.detector is None:
            self._main_face(target)  # checks that it is a crop, and of the model's template
            crop = self._swapped_crop(opaque(read_picture(target), 3))
            return with_label(crop) if self.has_label else crop
        picture = read_picture(target)
        colour = split_alpha(picture)[0].expand(3, -1, -1)
        result = self._swapped(colour, self.detector.find(opaque(picture, 3)))
        if result is None:
            raise self._nobody_in(target)
        result = torch.cat([result, picture[-1:]]) if len(picture) in (2, 4) else result
        return with_label(result) if self.has_label else result

    def video(self, target: Path, out: Path) -> None:
        tracker, is_changed = Tracker(self.only_main), False
        with edited_video(target, out) as video:
            for frame, seconds in current_sink().track(video.frames(), video.length, target.name, "frame"):
                if self.detector is None:
                    result: Tensor | None = self._swapped_crop(frame)
                else:
                    result = self._swapped(frame, tracker.update(self.detector.find(frame), seconds))
                is_changed |= result is not None
                video.write(frame if result is None else with_label(result) if self.has_label else result)
            if not is_changed:
                raise self._nobody_in(target)

    def _swapped(self, photo: Tensor, faces: list[Face]) -> Tensor | None:
        """None if none of `faces` is one to swap."""
        faces = faces[:1] if self.only_main else faces
        if not faces:
            return None
        places = [Placement(face.landmarks, self.model.spec.template) for face in faces]
        crops = torch.stack([place.crop(photo, self.model.spec.side) for place in places])
        chosen, which = torch.arange(len(faces)), torch.zeros(len(faces), dtype=torch.long)
        if self.persons is not None:
            likenesses = cosines(self.model.encoder.vectors([crops]), self.persons)
            # A person is in a picture once, so a stranger who passes for them beside them is left alone.
            best, which = likenesses.masked_fill(likenesses < likenesses.amax(0), -2).max(1)
            chosen = chosen[best >= self.match]
        if not len(chosen):
            return None
        for index, source in zip(chosen, which[chosen, None], strict=True):
            target = crops[index, None]
            given = self._in_usual_light(target)
            result = toned_like(
                self.model(given, self.identities[source], self.sources[source]), given, self.mask
            )
            photo = self._pasted(
                photo, places[index], target[0], self._lit_like(result, target)[0], self.mask
            )
        return photo

    def _swapped_crop(self, picture: Tensor) -> Tensor:
        """At its own size, and with the source's colouring."""
        place, spec = Placement.centred_in(picture), self.model.spec
        crop = cover(picture, (spec.side, spec.side))
        result = self.model(crop[None], self.identities, self.sources)[0]
        drawn = (self.mask > 0).float() if spec.networks.face_only else torch.ones_like(self.mask)
        return self._pasted(picture, place, crop, result, drawn)

    def _pasted(self, photo: Tensor, place: Placement, before: Tensor, after: Tensor, mask: Tensor) -> Tensor:
        side, size = self.model.spec.side, round(abs(place.factor))
        if size > MOST_ENLARGED * side and not self.has_warned:
            self.has_warned = True
            warn(
                f"A face is {size:,} px wide, and the model draws {side} px, so all finer detail is the "
                "target's own. Use a smaller picture, or train with a larger --size."
            )
        return paste(photo, place, Change.between(before, after, self.mask), mask)

    def _in_usual_light(self, faces: Tensor) -> Tensor:
        """A model knows only the light of its training photos. An imported one has no average face."""
        usual = self.model.get_buffer("average_faces").mean(0, keepdim=True).cpu()
        return self._lit_like(faces, usual) if usual.any() else faces

    def _lit_like(self, faces: Tensor, others: Tensor) -> Tensor:
        """With a gain on each colour that gives the middle of each face the other's mean."""
        own, wanted = (((x + 1) * self.mask**4).sum((2, 3), keepdim=True) + 1e-3 for x in (faces, others))
        return ((faces + 1) * wanted / own - 1).clamp(-1, 1)

    def _main_faces(self, pictures: list[PictureLike]) -> Tensor:
        return torch.stack([self._main_face(picture) for picture in pictures])

    def _main_face(self, picture: PictureLike) -> Tensor:
        spec = self.model.spec
        if self.detector is None:
            return aligned_face(picture, spec.side, spec.template)
        photo = opaque(read_picture(picture), 3)
        if not (faces := self.detector.find(photo)):
            raise _no_face(picture)
        return Placement(faces[0].landmarks, spec.template).crop(photo, spec.side)

    def _nobody_in(self, target: PictureLike) -> NoFace:
        if self.persons is None:
            return _no_face(target)
        return NoFace(
            f"No face in {_name(target)} is that of a --person. "
            f"Give a clearer photo of them, or lower --match from {self.match:.2f}."
        )


def _no_face(picture: PictureLike) -> NoFace:
    return NoFace(
        f"No face was found in {_name(picture)}. Use one with a clearer face, lower --smallest-face, "
        "or give --aligned for face crops."
    )


def _name(picture: PictureLike) -> str:
    return str(picture) if isinstance(picture, str | Path) else "the picture"


def _listed(pictures: PictureLike | Sequence[PictureLike]) -> list[PictureLike]:
    return list(pictures) if isinstance(pictures, list | tuple) else [pictures]  # type: ignore[list-item]
