"""Finding faces and their five landmarks, with MTCNN."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.errors import InputError, require_range
from ganloom.nets.backbones import read_weights
from ganloom.nets.faces.mtcnn import networks
from ganloom.randomness import preserved_random_state
from ganloom.weights import load_strict

VARIABLE = "GANLOOM_DETECTOR"
WINDOW, PYRAMID_STEP = 12, 0.709
THRESHOLDS = (0.6, 0.7, 0.7)
_REMEDY = f"Give the folder of MTCNN's pnet.pt, rnet.pt and onet.pt as --detector or in {VARIABLE}"


@dataclass(frozen=True)
class Face:
    box: Tensor  # left, top, right, bottom, in pixels from the picture's corner
    landmarks: Tensor  # (5, 2): the eyes, the nose and the mouth's corners, as x and y
    score: float

    @property
    def size(self) -> float:
        return float((self.box[2:] - self.box[:2]).mean())

    @property
    def prominence(self) -> float:
        """Its size, allowing for doubt."""
        return self.size * self.score**8


class Detector(nn.Module):
    def __init__(self, folder: str | Path | None, smallest: int | None = None) -> None:
        """`smallest` is in pixels. By default it is 20, or a twentieth of the picture if that is more."""
        super().__init__()
        if smallest is not None:
            require_range("smallest_face", smallest, WINDOW)
        self.smallest, folder = smallest, folder or os.getenv(VARIABLE)
        if not folder:
            raise InputError(
                f"Finding faces needs a detector's weights. {_REMEDY}; docs/faces.md says where."
            )
        with preserved_random_state():
            self.networks = nn.ModuleDict(networks())
        for name, network in self.networks.items():
            files = [Path(folder) / f"{name}{suffix}" for suffix in (".pt", ".pth", ".safetensors")]
            if not (file := next(filter(Path.is_file, files), None)):
                raise InputError(f"{folder} holds no {name}.pt. {_REMEDY}.")
            weights = read_weights(file)
            try:
                load_strict(network, weights)
            except InputError as error:
                raise InputError(f"{file} is not MTCNN's {name}: {error}. {_REMEDY}.") from None
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def find(self, photo: Tensor) -> list[Face]:
        """The faces in a colour picture, the most prominent first."""
        boxes, scores = self._propose(photo)
        for name, side, threshold in (("rnet", 24, THRESHOLDS[1]), ("onet", 48, THRESHOLDS[2])):
            boxes = _squared(boxes)
            if not len(boxes):
                return []
            scores, shifts, *points = self._run(name, _patches(photo, boxes, side))
            is_last, looked_at, boxes = bool(points), boxes, _shifted(boxes, shifts)
            kept = (scores > threshold).nonzero()[:, 0]
            kept = kept[_suppress((boxes if is_last else looked_at)[kept], scores[kept], 0.7, is_last)]
            boxes, scores, looked_at = boxes[kept], scores[kept], looked_at[kept, None]
        shares = points[0][kept].view(-1, 2, 5).transpose(1, 2)
        landmarks = looked_at[..., :2] + shares * (looked_at[..., 2:] - looked_at[..., :2])
        faces = map(Face, boxes, landmarks, scores.tolist())
        return sorted(faces, key=lambda face: -face.prominence)

    def landmarks_in_crops(self, faces: Tensor) -> Tensor:
        """(count, 5, 2) in units of the side, for aligned faces. It has gradients."""
        patches = F.interpolate(faces, (48, 48), mode="bilinear", antialias=True)
        return self.networks["onet"](patches)[2].view(-1, 2, 5).transpose(1, 2)

    def _propose(self, photo: Tensor) -> tuple[Tensor, Tensor]:
        height, width = photo.shape[1:]
        scale = WINDOW / (self.smallest or max(20, min(height, width) / 20))
        found, level = [torch.zeros(0, 9)], photo[None].contiguous(memory_format=torch.channels_last)
        while min(height, width) * scale >= WINDOW:
            size = (round(height * scale), round(width * scale))
            level = F.interpolate(level, size, mode="bilinear", antialias=True)
            scores, shifts = (output[0] for output in self._run("pnet", level))
            rows, columns = (scores > THRESHOLDS[0]).nonzero().unbind(1)
            corners = 2 * torch.stack([columns, rows], 1)
            boxes, scores = torch.cat([corners, corners + WINDOW], 1) / scale, scores[rows, columns]
            candidates = torch.cat([boxes, shifts[:, rows, columns].T, scores[:, None]], 1)
            found.append(candidates[_suppress(boxes, scores, 0.5)])
            scale *= PYRAMID_STEP
        candidates = torch.cat(found)
        candidates = candidates[_suppress(candidates[:, :4], candidates[:, 8], 0.7)]
        return _shifted(candidates[:, :4], candidates[:, 4:8]), candidates[:, 8]

    def _run(self, name: str, pictures: Tensor) -> list[Tensor]:
        device = next(self.parameters()).device
        return [output.cpu() for output in self.networks[name](pictures.to(device))]


def _shifted(boxes: Tensor, shifts: Tensor) -> Tensor:
    return boxes + shifts * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def _squared(boxes: Tensor) -> Tensor:
    """On whole pixels."""
    centres, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).amax(1, keepdim=True) / 2
    return torch.cat([centres - half, centres + half], 1)[half[:, 0] >= 2].round()


def _patches(photo: Tensor, boxes: Tensor, side: int) -> Tensor:
    """What lies beyond the photo is grey."""
    patches = photo.new_zeros(len(boxes), 3, side, side)
    for patch, (left, top, right, bottom) in zip(patches, boxes.long().tolist(), strict=True):
        stride = max(1, (right - left) // (4 * side))  # sixteen samples for each pixel are plenty
        part = photo[:, max(0, top) : max(0, bottom) : stride, max(0, left) : max(0, right) : stride]
        if part.numel():
            beyond = (-left, right - photo.shape[2], -top, bottom - photo.shape[1])
            patch.copy_(F.adaptive_avg_pool2d(F.pad(part, [max(0, n) // stride for n in beyond]), side))
    return patches


def _suppress(boxes: Tensor, scores: Tensor, limit: float, of_smaller: bool = False) -> Tensor:
    """The boxes that no better one overlaps by more than `limit` of their union, or of the smaller."""
    order = scores.argsort(descending=True, stable=True)[:4000]
    boxes = boxes[order]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    shared = (
        (boxes[:, None, 2:].minimum(boxes[:, 2:]) - boxes[:, None, :2].maximum(boxes[:, :2])).relu().prod(2)
    )
    whole = areas[:, None].minimum(areas) if of_smaller else areas[:, None] + areas - shared
    overlaps, is_kept = (
        (shared > limit * whole).triu(1).numpy(),
        torch.ones(len(boxes), dtype=torch.bool).numpy(),
    )
    for index, row in enumerate(overlaps):
        if is_kept[index]:
            is_kept &= ~row
    return order[torch.from_numpy(is_kept)]
