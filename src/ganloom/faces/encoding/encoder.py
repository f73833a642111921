"""Any face recogniser as one differentiable function: aligned faces to identity vectors."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import antialiased
from ganloom.base.errors import InputError
from ganloom.config.settings import Section
from ganloom.data.cache import cached
from ganloom.engine.distributed import World
from ganloom.faces.data.crops import aligned_face
from ganloom.faces.data.people import BATCH, People
from ganloom.faces.data.split import Split
from ganloom.faces.encoding import scores
from ganloom.faces.encoding.joined import Joined
from ganloom.faces.encoding.pair_lists import score_pair_list
from ganloom.faces.memory import ModelOfPeople
from ganloom.faces.settings import Depths
from ganloom.media.pictures import PictureLike
from ganloom.nets.faces.dlib import DlibResNet
from ganloom.nets.faces.eigenfaces import EigenEncoder
from ganloom.nets.faces.resnets import IResNet, SqueezedResNet
from ganloom.nets.imagenet import to_imagenet

DLIB_CROP = (24 / 128, 12 / 128, 104 / 128)  # top, left and side of dlib's chip within an ArcFace crop


class EncoderSpec(Section):
    kind: Literal["iresnet", "eigenfaces", "simswap", "dlib", "onnx", "joined"]
    side: int
    length: int
    width: int = 64
    depths: Depths = (1, 1, 1, 1)
    batch_norm: bool = True
    split: Split = Split()
    file_size: int = 0  # of an ONNX file, which is stored whole
    parts: tuple["EncoderSpec", ...] = ()  # of a joined encoder

    @property
    def name(self) -> str:
        return " + ".join(part.name for part in self.parts) or self.kind


class IdentityEncoder(ModelOfPeople):
    """Faces of any size in −1..1 to vectors whose cosine tells whether they show the same person."""

    spec_type = EncoderSpec
    is_called_in_parts = True  # so --compile compiles the network
    spec: EncoderSpec
    centre: Tensor  # Some networks' vectors all point much the same way. This is taken off them.
    whitening: Tensor | None  # and those of a joined encoder are then multiplied by this

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__(spec)
        self.network: nn.Module
        if spec.kind == "dlib":
            self.network = DlibResNet()
        elif spec.kind == "onnx":
            from ganloom.faces.encoding.onnx_network import (
                OnnxNetwork,  # only now, since ONNX is slow to import
            )

            self.network = OnnxNetwork(spec.file_size)
        elif spec.kind == "joined":
            self.network = Joined([*map(IdentityEncoder, spec.parts)], [part.length for part in spec.parts])
        elif spec.kind == "eigenfaces":
            self.network = EigenEncoder(spec.side, spec.width, spec.length)
        elif spec.kind == "simswap":
            self.network = SqueezedResNet(spec.width, spec.depths, spec.length)
        else:
            self.network = IResNet(spec.side, spec.width, spec.depths, spec.length, spec.batch_norm)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.register_buffer("centre", torch.zeros(spec.length))
        self.register_buffer("whitening", torch.eye(spec.length) if spec.parts else None)
        self.register_buffer("completion", torch.eye(*self.lengths) if spec.parts else None)

    @classmethod
    def joining(cls, parts: Sequence["IdentityEncoder"]) -> "IdentityEncoder":
        """It holds these very encoders, so one of them can still be trained."""
        parts = [member for part in parts for member in part.members()]
        specs, lengths = tuple(part.spec for part in parts), [part.spec.length for part in parts]
        side = max(spec.side for spec in specs)
        joined = cls(
            EncoderSpec(kind="joined", side=side, length=sum(lengths), parts=specs, split=specs[-1].split)
        )
        joined.network = Joined(parts, lengths)
        return joined

    def members(self) -> list["IdentityEncoder"]:
        """The parts of a joined encoder, or else itself."""
        return [part for part in self.modules() if isinstance(part, IdentityEncoder) and not part.spec.parts]

    @property
    def device(self) -> torch.device:
        return self.centre.device  # an ONNX network has no parameters

    def forward(self, faces: Tensor) -> Tensor:
        return self.centred(self.uncentred(faces))

    def centred(self, vectors: Tensor) -> Tensor:
        """The network's own vectors, of one of its `lengths`, as they are compared."""
        vectors = vectors - self.centre[: vectors.shape[-1]].to(vectors.device)
        if vectors.shape[-1] < self.spec.length:
            vectors = vectors @ self.get_buffer("completion").to(vectors.device)
        return vectors if self.whitening is None else (vectors @ self.whitening.to(vectors.device)).float()

    @property
    def lengths(self) -> tuple[int, int]:
        """Of the first part's vectors, which other programs can compute too, and of the whole."""
        return (self.spec.parts or [self.spec])[0].length, self.spec.length

    def centre_on(self, vectors: Tensor, whitening: float) -> None:
        """On the network's own `vectors` (..., length)."""
        vectors = vectors.flatten(0, -2)
        self.centre.copy_(vectors.mean(0))
        if isinstance(self.network, Joined) and self.whitening is not None:
            vectors = vectors - vectors.mean(0)
            self.whitening.copy_(self.network.whitening(vectors, whitening))
            self.get_buffer("completion").copy_(self.network.completion(vectors))

    def uncentred(self, faces: Tensor) -> Tensor:
        if self.spec.parts:
            return self.network(faces)
        if self.spec.kind == "dlib":
            top, left, side = (round(share * faces.shape[-1]) for share in DLIB_CROP)
            faces = faces[..., top : top + side, left : left + side]
        faces = faces.contiguous(memory_format=torch.channels_last)
        if faces.shape[-1] != self.spec.side:
            faces, size = faces.float(), (self.spec.side, self.spec.side)
            shrinks = faces.shape[-1] > self.spec.side
            faces = antialiased(faces, size) if shrinks else F.interpolate(faces, size, mode="bilinear")
        return self.network(to_imagenet(faces) if self.spec.kind == "simswap" else faces).float()

    @torch.no_grad()
    def vectors(self, batches: Iterable[Tensor]) -> Tensor:
        """On the CPU."""
        return torch.cat([self(batch.to(self.device)).cpu() for batch in batches])

    @torch.no_grad()
    def uncentred_of(self, people: People, mirror: bool) -> Tensor:
        """(photos, 1 or 2, length) on the CPU, the second for the mirror image. Computed once and cached.

        While a job's processes set up a stage they take whole batches in turn, so that no photo's batch
        depends on their number.
        """
        world, views = World.in_step(), 2 if mirror else 1

        def embedded(start: int) -> Tensor:
            """Filled up to a whole batch."""
            rows = torch.zeros(BATCH, views, self.spec.length)
            if photos := range(start, min(start + BATCH, len(people))):
                batch = people.pictures(photos).to(self.device)
                faces = [batch, batch.flip(3)][:views]
                rows[: len(photos)] = torch.stack([self.uncentred(view).cpu() for view in faces], 1)
            return rows

        def compute() -> Tensor:
            starts = range(0, len(people), BATCH * world.size)
            rounds = [world.concatenate([embedded(start + BATCH * world.rank)])[0] for start in starts]
            return torch.cat(rounds)[: len(people)]

        key = (people.files.fingerprint, people.files.shape, people.indices, mirror, self.device.type)
        return cached("identities", self.network, key, compute, lambda lacks: any(world.maximum(lacks)))

    def embed(self, faces: Iterable[PictureLike] | str | Path) -> Tensor:
        """The network's own vectors (count, length) of aligned faces. Compare them as `centred`."""
        faces = [faces] if isinstance(faces, str | Path) else faces
        with torch.no_grad():
            return torch.cat(
                [self.uncentred(aligned_face(face, None)[None].to(self.device)) for face in faces]
            ).cpu()

    def draw(self, rng: torch.Generator) -> NoReturn:
        raise InputError(
            "An arcface model recognises faces, and draws none. "
            "Score it with `ganloom evaluate`, or give it to a face recipe as --identity-encoder."
        )

    def evaluate(
        self,
        data: str | Path | None = None,
        *,
        unseen: str | Path | None = None,
        pairs: str | Path | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Recognition of the held-out people or, with `pairs`, of an LFW-style list of files in `data`."""
        if pairs:
            return score_pair_list(Path(pairs), self.data_to_score(data), self.spec.side, self.vectors)
        _, people, who = self.people_to_score(data, unseen, strict)
        vectors = self.vectors(people.batches())
        vectors -= 0 if self.centre.any() else vectors.mean(0)  # an import has seen no data to centre on
        return {
            "verification": scores.verification(vectors, people.labels),
            "identification": scores.identification(vectors, people.labels),
            "scored_on": who,
            "people": len(people.names),
        }

    def forward_for_export(self, faces: Tensor) -> dict[str, Tensor]:
        return {"vectors": self.uncentred(faces)}

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        return {"faces": torch.rand(count, 3, self.spec.side, self.spec.side) * 2 - 1}
