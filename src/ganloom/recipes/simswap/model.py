"""A trained SimSwap: swapping faces in crops, photos and videos, and scoring that."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from ganloom.base.errors import InputError
from ganloom.faces.model import FaceModel, FaceSpec
from ganloom.media.pictures import PictureLike, contact_sheet, to_pil
from ganloom.recipes.simswap.evaluation import evaluate
from ganloom.recipes.simswap.networks import Blend, Generator
from ganloom.recipes.simswap.options import Evaluate, SwapOptions
from ganloom.recipes.simswap.settings import Networks
from ganloom.recipes.simswap.swapping import Swapper

AVERAGE_FACES = 4
LEAST_BLENDED = 8  # people in an average face

Pictures = PictureLike | Sequence[PictureLike]


class Spec(FaceSpec):
    networks: Networks


class SimSwap(FaceModel):
    """Use it only on people who have agreed to it."""

    spec_type = Spec
    spec: Spec
    average_faces: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        blend = Blend(spec.side, spec.template) if spec.networks.face_only else None
        self.generator = Generator(spec.networks, spec.encoder.length, blend)
        self.register_buffer("average_faces", torch.zeros(AVERAGE_FACES, 3, spec.side, spec.side))

    @torch.no_grad()
    def forward(self, targets: Tensor, identities: Tensor, sources: Tensor | None = None) -> Tensor:
        """Aligned `targets` with the identities of `sources`, whose vectors these are. On the CPU."""
        inputs = (x.to(self.device) for x in (targets, identities, sources) if x is not None)
        return self.generator(*inputs).clamp(-1, 1).cpu()

    def swap(
        self,
        source: Pictures,
        target: PictureLike,
        *,
        aligned: bool = False,
        all_faces: bool = False,
        person: Pictures = (),
        match: float | None = None,
        visible_label: bool = True,
        detector: str | Path | None = None,
        smallest_face: int | None = None,
    ) -> Image.Image:
        """`target`, whose main face has the identity of `source`.

        With `aligned`, both are face crops, and no detector is needed. `all_faces` swaps every face. `person`
        swaps only whom it shows, from a cosine similarity of `match`; several take a source each.
        """
        which = {"aligned": aligned, "all_faces": all_faces, "person": person, "match": match}
        how = {"visible_label": visible_label, "detector": detector, "smallest_face": smallest_face}
        swapper = Swapper(self, SwapOptions.of({"source": source, **which, **how}))
        return to_pil(swapper.photo(target))

    def swap_video(
        self,
        source: Pictures,
        target: str | Path,
        out: str | Path,
        *,
        aligned: bool = False,
        all_faces: bool = False,
        person: Pictures = (),
        match: float | None = None,
        visible_label: bool = True,
        detector: str | Path | None = None,
        smallest_face: int | None = None,
    ) -> None:
        """Like `swap`, from one video file to a new one, with the same sound and timing."""
        which = {"aligned": aligned, "all_faces": all_faces, "person": person, "match": match}
        how = {"visible_label": visible_label, "detector": detector, "smallest_face": smallest_face}
        swapper = Swapper(self, SwapOptions.of({"source": source, **which, **how}))
        swapper.video(Path(target), Path(out))

    def likenesses(self, photos: Tensor, vectors: Tensor) -> Tensor:
        return self(photos.roll(1, 0), vectors, photos)

    def grid(self, faces: Tensor) -> Tensor:
        """Sources along the top, targets down the left, and each source on each target between them."""
        identities, cells = self.encoder.vectors([faces]), [torch.ones_like(faces[:1]), faces]
        for target in faces:
            cells += [target[None], self(target.expand_as(faces), identities, faces)]
        return contact_sheet(torch.cat(cells), len(faces) + 1)

    def learn_average_faces(self, faces: Tensor, labels: Tensor, least: int = LEAST_BLENDED) -> None:
        """Each blends one photo each of many people. The photos are alike, so it has a pose but is nobody."""
        anchors = faces[torch.linspace(0, len(faces) - 1, AVERAGE_FACES).long()]
        count = max(least, len(labels.unique()) // AVERAGE_FACES)
        distances = torch.cdist(anchors.flatten(1), faces.flatten(1))
        for average, nearest_first in zip(self.average_faces, distances.argsort(stable=True), strict=True):
            chosen: dict[int, int] = {}  # a photo for each person
            for photo in nearest_first.tolist():
                chosen.setdefault(int(labels[photo]), photo)
            average.copy_(faces[list(chosen.values())[:count]].mean(0))

    def draw(self, rng: torch.Generator) -> Tensor:
        """An invented identity on an average face."""
        if not self.spec.split.is_trained:
            raise InputError("An imported SimSwap has no face to draw on. Use `ganloom simswap swap`.")
        target = self.average_faces[int(torch.randint(AVERAGE_FACES, (), generator=rng))]
        return self(
            target[None], self.space.invented(torch.randn(1, self.spec.encoder.length, generator=rng))
        )[0]

    def evaluate(
        self,
        data: str | Path | None = None,
        *,
        unseen: str | Path | None = None,
        count: int = 1000,
        seed: int = 0,
        second_encoder: str | Path | None = None,
        detector: str | Path | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Scores `count` swaps among held-out people, also by a `second_encoder` that training never saw.

        That is a file, or "none". By default one is trained, which takes minutes.
        """
        judges = {"second_encoder": second_encoder, "detector": detector}
        sets = {"data": data, "unseen": unseen, "count": count, "strict": strict}
        return evaluate(self, Evaluate.of({"seed": seed, **sets, **judges}))

    def held_data(self) -> str | None:
        return f"This model holds {AVERAGE_FACES} averages of its people's faces, which may resemble them."

    def forward_for_export(self, sources: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"faces": self.generator(targets, self.encoder(sources), sources).clamp(-1, 1)}

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        side = self.spec.side
        return {name: torch.rand(count, 3, side, side) * 2 - 1 for name in ("sources", "targets")}
