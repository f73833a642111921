"""Finding faces with the ONNX files of OpenCV's YuNet and InsightFace's SCRFD."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.base.errors import InputError, cause_of
from ganloom.faces.detecting.finder import Face, Finder, non_max_suppression
from ganloom.faces.onnx_files import parsed

SIDE = 640  # of the input, where the file leaves it open
LEAST, MOST = 16, 256  # the sizes of face, in the input's pixels, that these networks are relied on for
PYRAMID_STEP = 4
CELL = 128  # `look` lays its crops out on a sheet, one in each square of this side
YUNET_OUTPUTS = [f"{kind}_{stride}" for kind in ("cls", "obj", "bbox", "kps") for stride in (8, 16, 32)]


class OnnxFinder(Finder):
    """A network that gives a score, a box and landmarks for each cell of a few grids. It runs on the CPU."""

    has_gradients, crop_side = False, 96
    threshold: float
    strides: tuple[int, ...] = (8, 16, 32)
    per_cell = 1
    outputs: list[str] | None = None

    def __init__(self, session: Any) -> None:
        super().__init__()
        self.session, (self.input,) = session, session.get_inputs()
        height, width = self.input.shape[2:]
        self.is_fixed = isinstance(height, int) and isinstance(width, int)
        self.size: tuple[int, int] = (height, width) if self.is_fixed else (SIDE, SIDE)

    def pixels(self, picture: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, outputs: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Scores, then boxes' corners and landmarks: in strides, from the corner of each one's cell."""
        raise NotImplementedError

    def detect(self, photo: Tensor, smallest: float) -> list[Face]:
        height, width = photo.shape[1:]
        scale = max(min(1, self.size[0] / height, self.size[1] / width), LEAST / smallest)
        found, ranks = [], list[Tensor]()
        while True:
            size = (max(1, round(height * scale)), max(1, round(width * scale)))
            level = F.interpolate(photo[None], size, mode="bilinear", antialias=True)[0]
            scores, points = (torch.cat(parts) for parts in zip(*self._in_tiles(level), strict=True))
            found.append((scores, points * torch.tensor([width / size[1], height / size[0]])))
            # A finer level places landmarks better, unless the face is too large for it.
            ranks.append(scores - len(ranks) - 100 * ((points[:, 1] - points[:, 0]).amax(1) > MOST))
            if max(size) <= MOST or (min(size) <= MOST and all(map(int.__le__, size, self.size))):
                break
            scale /= PYRAMID_STEP
        scores, points = (torch.cat(parts) for parts in zip(*found, strict=True))
        boxes = points[:, :2].flatten(1)
        faces = (
            Face(boxes[index], points[index, 2:], float(scores[index]))
            for index in non_max_suppression(boxes, torch.cat(ranks), 0.35)
        )
        return [face for face in faces if face.size >= smallest]

    def look(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        side, (rows, columns) = self.crop_side, (length // CELL for length in self.size)
        margin, all_scores, landmarks = (CELL - side) // 2, [], []
        cells = F.interpolate(crops.detach().cpu(), (side, side), mode="bilinear", antialias=True)
        for group in F.pad(cells, [margin] * 4, value=-1).split(rows * columns):
            sheet = torch.full((3, -(-len(group) // columns) * CELL, min(len(group), columns) * CELL), -1.0)
            corners = [(CELL * (index % columns), CELL * (index // columns)) for index in range(len(group))]
            for cell, (left, top) in zip(group, corners, strict=True):
                sheet[:, top : top + CELL, left : left + CELL] = cell
            scores, points, anchors = self._run(sheet)
            for corner in torch.tensor(corners):
                is_central = (anchors - corner - CELL / 2).abs().amax(1) <= side / 3
                best = scores.masked_fill(~is_central, -1).argmax()
                all_scores.append(scores[best])
                landmarks.append((points[best, 2:] - corner - margin) / side)
        return torch.stack(all_scores).to(crops.device), torch.stack(landmarks).to(crops.device)

    def _in_tiles(self, level: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Tiles overlap by a quarter. A face that is cut in all of them is left to a coarser level."""
        whole, tile = torch.tensor(level.shape[:0:-1]), torch.tensor(self.size[::-1])
        starts = (
            torch.linspace(0, max(0, length - side), 1 + math.ceil(max(0, length / side - 1) / 0.75)).long()
            for length, side in zip(whole.tolist(), tile.tolist(), strict=True)
        )
        for left, top in product(*(start.tolist() for start in starts)):
            scores, points, _ = self._run(level[:, top : top + self.size[0], left : left + self.size[1]])
            corner = torch.tensor([left, top])
            is_cut = ((points[:, 0] < 4) & (corner > 0)) | (
                (points[:, 1] > tile - 4) & (corner + tile < whole)
            )
            kept = (scores >= self.threshold) & ~is_cut.any(1) & points.isfinite().flatten(1).all(1)
            yield scores[kept], points[kept] + corner

    def _run(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each guess: its score, its two corners and five landmarks, and the corner of its cell."""
        step = self.strides[-1]
        height, width = (
            self.size if self.is_fixed else (-(-side // step) * step for side in picture.shape[1:])
        )
        padded = F.pad(picture, (0, width - picture.shape[2], 0, height - picture.shape[1]), value=-1)
        given = {self.input.name: self.pixels(padded.float())[None].contiguous().numpy()}
        outputs, count = list(map(torch.from_numpy, self.session.run(self.outputs, given))), len(self.strides)
        scores, corners, landmarks = self.decode(
            [
                torch.cat([output.reshape(-1, output.shape[-1]) for output in outputs[start : start + count]])
                for start in range(0, len(outputs), count)
            ]
        )
        grids = [
            torch.cartesian_prod(
                *(torch.arange(side // n) * n for side in (height, width)), torch.tensor([n])
            )
            for n in self.strides
        ]
        cells = torch.cat(grids).repeat_interleave(self.per_cell, 0).float()
        anchors, strides = cells[:, :2].flip(1), cells[:, 2, None, None]
        points = torch.cat([corners, landmarks], 1).view(len(anchors), 7, 2) * strides + anchors[:, None]
        return scores[:, 0], points, anchors


class YuNet(OnnxFinder):
    name, threshold, sure, outputs = "yunet", 0.7, 0.9, YUNET_OUTPUTS

    def pixels(self, picture: Tensor) -> Tensor:
        return (picture.flip(0) + 1) * 127.5

    def decode(self, outputs: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        is_face, is_object, boxes, landmarks = outputs
        centres, halves = boxes[:, :2], boxes[:, 2:].exp() / 2
        scores = (is_face.clamp(0, 1) * is_object.clamp(0, 1)).sqrt()
        return scores, torch.cat([centres - halves, centres + halves], 1), landmarks


class SCRFD(OnnxFinder):
    name, threshold, sure = "scrfd", 0.5, 0.8

    def __init__(self, session: Any) -> None:
        super().__init__(session)
        has_five_grids = len(session.get_outputs()) == 15
        self.strides, self.per_cell = ((8, 16, 32, 64, 128), 1) if has_five_grids else ((8, 16, 32), 2)

    def pixels(self, picture: Tensor) -> Tensor:
        return picture * (127.5 / 128)

    def decode(self, outputs: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        scores, distances, landmarks = outputs
        return scores, distances * torch.tensor([-1, -1, 1, 1]), landmarks


def open_finder(file: Path, remedy: str) -> OnnxFinder:
    """Tells the kinds apart by their inputs and outputs."""
    try:
        content = file.read_bytes()
        if kind_of_file := _other_format(content[:64]):
            raise InputError(kind_of_file)
        parsed(content)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {cause_of(error)}. {remedy}") from None
    except InputError as error:
        raise InputError(f"{file} is no usable detector: {error}. {remedy}") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # SCRFD's files misstate their outputs' sizes, which each run would report
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # PyTorch needs the cores next
    options.add_session_config_entry("session.load_model_format", "ONNX")  # which is what was checked
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no other base in common
        raise InputError(
            f"{file} is a model that onnxruntime cannot run ({_cause(error)}). {remedy}"
        ) from None
    if isinstance(kind := _kind_of(session), str):
        raise InputError(f"{file} is {kind}. {remedy}")
    try:
        finder = kind(session)
        finder.look(torch.zeros(1, 3, 8, 8))
    except Exception as error:
        raise InputError(
            f"{file} looks like {kind.__name__} but does not run as it ({_cause(error)}). {remedy}"
        ) from None
    return finder


def _other_format(start: bytes) -> str | None:
    if b"loss_metric_" in start:
        return "it is dlib's identity encoder, for --identity-encoder"
    if start.startswith((b"PK\x03\x04", b"\x80\x02")) or start[4:9] == b"\0\0\0\0{":
        return "it is a zip or holds PyTorch weights; unpack a pack of models, and give MTCNN as its folder"
    return None


def _cause(error: Exception) -> str:
    return str(error).strip().split(" : ")[-1].partition("\n")[0].rstrip(".")


def _kind_of(session: Any) -> type[OnnxFinder] | str:
    """Or else what it is."""
    inputs, outputs = [entry.shape for entry in session.get_inputs()], session.get_outputs()
    ranks, widths = sorted(map(len, inputs)), [(output.shape or [None])[-1] for output in outputs]
    if ranks == [2, 4] and len(outputs) == 1:
        return "a face swapper, such as inswapper, and not a detector"
    if ranks == [4]:
        names = {output.name for output in outputs}
        if names >= set(YUNET_OUTPUTS):
            return YuNet
        if names == {"loc", "conf", "iou"}:
            return "a YuNet from before 2023, which is not supported"
        if any(widths == [1] * grids + [4] * grids + [10] * grids for grids in (3, 5)):
            return SCRFD
        if any(widths == [1] * grids + [4] * grids for grids in (3, 5)):
            return "an SCRFD without landmarks, which aligning needs"
        if len(outputs) <= 2 and len(outputs[0].shape) == 2 and widths[0] in (128, 256, 512, 1024):
            return "an identity encoder, for --identity-encoder, and not a detector"
    return "an ONNX model, but neither YuNet nor SCRFD"
