"""Finding faces with MTCNN's cascade of three networks."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import antialiased
from ganloom.backend.randomness import preserved_random_state
from ganloom.base.errors import InputError
from ganloom.faces.detecting.finder import Face, Finder, non_max_suppression
from ganloom.nets.backbones import read_weights
from ganloom.nets.faces.mtcnn import networks
from ganloom.weights.state_dicts import load_strict

WINDOW, PYRAMID_STEP = 12, 0.709
THRESHOLDS = (0.6, 0.7, 0.7)


def weights_in(folder: Path, network: str) -> Path | None:
    files = (folder / f"{network}{suffix}" for suffix in (".pt", ".pth", ".safetensors"))
    return next(filter(Path.is_file, files), None)


class MTCNN(Finder):
    name, has_gradients, crop_side, sure = "mtcnn", True, 48, 0.995

    def __init__(self, folder: Path, remedy: str) -> None:
        super().__init__()
        with preserved_random_state():
            self.networks = nn.ModuleDict(networks())
        for name, network in self.networks.items():
            if not (file := weights_in(folder, name)):
                raise InputError(f"{folder} holds no {name}.pt. {remedy}")
            weights = read_weights(file)
            try:
                load_strict(network, weights)
            except InputError as error:
                raise InputError(f"{file} is not MTCNN's {name}: {error}. {remedy}") from None
        self.eval().requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def detect(self, photo: Tensor, smallest: float) -> list[Face]:
        boxes, scores = self._propose(photo, smallest)
        for name, side, threshold in (("rnet", 24, THRESHOLDS[1]), ("onet", 48, THRESHOLDS[2])):
            boxes = _squared(boxes)
            if not len(boxes):
                return []
            scores, shifts, *points = self._run(name, _patches(photo, boxes, side))
            is_last, looked_at, boxes = bool(points), boxes, _shifted(boxes, shifts)
            kept = (scores > threshold).nonzero()[:, 0]
            kept = kept[
                non_max_suppression((boxes if is_last else looked_at)[kept], scores[kept], 0.7, is_last)
            ]
            boxes, scores, looked_at = boxes[kept], scores[kept], looked_at[kept, None]
        shares = points[0][kept].view(-1, 2, 5).transpose(1, 2)
        landmarks = looked_at[..., :2] + shares * (looked_at[..., 2:] - looked_at[..., :2])
        return list(map(Face, boxes, landmarks, scores.tolist()))

    def look(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        patches = antialiased(crops, (self.crop_side, self.crop_side))
        scores, _, points = self.networks["onet"](patches.to(next(self.parameters()).device))
        return scores.to(crops.device), points.view(-1, 2, 5).transpose(1, 2).to(crops.device)

    def _propose(self, photo: Tensor, smallest: float) -> tuple[Tensor, Tensor]:
        height, width = photo.shape[1:]
        scale = WINDOW / smallest
        found, level = [torch.zeros(0, 9)], photo[None].contiguous(memory_format=torch.channels_last)
        while min(height, width) * scale >= WINDOW:
            size = (round(height * scale), round(width * scale))
            level = F.interpolate(level, size, mode="bilinear", antialias=True)
            scores, shifts = (output[0] for output in self._run("pnet", level))
            rows, columns = (scores > THRESHOLDS[0]).nonzero().unbind(1)
            corners = 2 * torch.stack([columns, rows], 1)
            boxes, scores = torch.cat([corners, corners + WINDOW], 1) / scale, scores[rows, columns]
            candidates = torch.cat([boxes, shifts[:, rows, columns].T, scores[:, None]], 1)
            found.append(candidates[non_max_suppression(boxes, scores, 0.5)])
            scale *= PYRAMID_STEP
        candidates = torch.cat(found)
        candidates = candidates[non_max_suppression(candidates[:, :4], candidates[:, 8], 0.7)]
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
