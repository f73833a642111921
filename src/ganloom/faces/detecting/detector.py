"""Finding faces and their five landmarks, with whichever detector the user has."""

import os
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ganloom.base.errors import InputError, require_range
from ganloom.faces.detecting.finder import Face, Finder
from ganloom.faces.detecting.mtcnn_finder import MTCNN, WINDOW, weights_in
from ganloom.faces.detecting.orientation import upright_faces
from ganloom.faces.installed import installed

VARIABLE = "GANLOOM_DETECTOR"
_REMEDY = (
    "Run `ganloom faces setup`, or give YuNet's or SCRFD's .onnx file, or the folder of MTCNN's pnet.pt, "
    f"rnet.pt and onet.pt, as --detector or in {VARIABLE}."
)


def has_detector(given: str | Path | None = None) -> bool:
    """Whether one is given, named in the environment, or set up."""
    return _chosen(given) is not None


class Detector(nn.Module):
    def __init__(self, folder: str | Path | None, smallest: int | None = None) -> None:
        """`folder` may be an ONNX file too.

        `smallest` is in pixels. By default it is 20, or a twentieth of the picture if that is more.
        """
        super().__init__()
        if smallest is not None:
            require_range("smallest_face", smallest, WINDOW)
        if (path := _chosen(folder)) is None:
            raise InputError(f"Finding faces needs a detector. {_REMEDY}")
        self.smallest, self.finder = smallest, _finder_at(path)
        self.path, self.name, self.has_gradients = path, self.finder.name, self.finder.has_gradients

    @torch.no_grad()
    def find(self, photo: Tensor) -> list[Face]:
        """The faces in a colour picture, whichever way up, the most prominent first."""
        side = min(photo.shape[1:])
        smallest, smallest_turned = (self.smallest or max(20, side / parts) for parts in (20, 6))
        faces = [  # on one scale for all detectors, where 1 is sure
            replace(face, score=min(1.0, face.score / self.finder.sure))
            for face in upright_faces(self.finder, photo, smallest, smallest_turned)
        ]
        return sorted(faces, key=lambda face: -face.prominence)

    def landmarks_in_crops(self, faces: Tensor) -> Tensor:
        """(count, 5, 2) in units of the side, for aligned faces. See `has_gradients`."""
        return self.finder.look(faces)[1]


def onnx_files_in(folder: Path) -> list[Path]:
    """The smallest first, since InsightFace's packs hold a detector among larger models."""
    return sorted(filter(Path.is_file, folder.glob("*.onnx")), key=lambda file: file.stat().st_size)


def _chosen(given: str | Path | None) -> Path | None:
    path = given or os.getenv(VARIABLE) or installed("detector")
    return Path(path) if path else None


def _finder_at(path: Path) -> Finder:
    if not path.exists():
        raise InputError(f"{path} holds no pnet.pt or other detector, since it does not exist. {_REMEDY}")
    files = [path] if path.is_file() else [] if weights_in(path, "pnet") else onnx_files_in(path)
    if not files:
        return MTCNN(path, _REMEDY)
    from ganloom.faces.detecting.onnx_finders import open_finder  # only now, since ONNX is slow to import

    refusals = []
    for file in files:
        try:
            return open_finder(file, _REMEDY)
        except InputError as error:
            refusals.append(error)
    raise refusals[0]
