"""A trained Vec2Face: faces from vectors or photos, whole data sets, and scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, cause_of, require_range
from ganloom.faces.data.crops import aligned_face
from ganloom.faces.model import FaceModel, FaceSpec
from ganloom.media.pictures import PictureLike, to_pil
from ganloom.recipes.vec2face import tools
from ganloom.recipes.vec2face.expression import Expressions
from ganloom.recipes.vec2face.networks import Generator
from ganloom.recipes.vec2face.pose import STRENGTH, HeadPose
from ganloom.recipes.vec2face.settings import Networks
from ganloom.tools.limits import MOST_FILES


class Spec(FaceSpec):
    networks: Networks
    people: int = 0


class Vec2Face(FaceModel):
    spec_type = Spec
    spec: Spec
    people: Tensor  # each training person's mean vector, to keep invented people away from

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.generator = Generator(spec.networks, spec.encoder.length, spec.side)
        self.pose = HeadPose(spec.encoder.length) if spec.networks.pose else None
        self.expressions = Expressions(spec.encoder.length) if spec.networks.expression else None
        self.register_buffer("people", torch.zeros(spec.people, spec.encoder.length))

    def mask(self, count: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        chances = torch.rand(count, 1 + self.generator.tokens, generator=rng).to(self.device)
        return self.generator.mask(chances, self.spec.networks.render_masking)

    def codes(self, vectors: Tensor, yaws: Tensor | None = None, expressions: Tensor | None = None) -> Tensor:
        """What the generator takes. By default, poses and expressions are those that the vectors suggest."""
        vectors = vectors.to(self.device)
        parts = [vectors / self.space.deviation]
        if self.pose:
            parts.append(STRENGTH * (self.pose.guess(vectors) if yaws is None else yaws)[:, None])
        if self.expressions:
            parts.append(STRENGTH * (self.expressions.guess(vectors) if expressions is None else expressions))
        return torch.cat(parts, 1)

    def yaws_at(self, chances: Tensor) -> Tensor | None:
        return None if self.pose is None else self.pose.at(chances)

    def any_expressions(self, count: int, rng: torch.Generator) -> Tensor | None:
        return self.expressions.at(torch.rand(count, generator=rng)) if self.expressions else None

    def forward(self, codes: Tensor, mask: tuple[Tensor, Tensor]) -> Tensor:
        return self.generator(codes, *mask)[0].clamp(-1, 1)

    @torch.no_grad()
    def faces(
        self,
        vectors: Tensor,
        rng: torch.Generator,
        yaws: Tensor | None = None,
        expressions: Tensor | None = None,
    ) -> Tensor:
        """On the CPU. `rng` decides the masks."""
        parts = self.codes(vectors, yaws, expressions).split(32)
        return torch.cat([self(part, self.mask(len(part), rng)).cpu() for part in parts])

    def likenesses(self, photos: Tensor, vectors: Tensor) -> Tensor:
        return self.faces(vectors, generator_for("preview"))

    def draw(self, rng: torch.Generator) -> Tensor:
        """A person who does not exist. Unlike `dataset`, this does not check for likeness to real ones."""
        person, photo = torch.randn(2, 1, self.spec.encoder.length, generator=rng)
        vector = self.space.varied(self.space.invented(person), photo)
        return self.faces(vector, rng, expressions=self.any_expressions(1, rng))[0]

    def render(
        self,
        source: PictureLike | np.ndarray,
        *,
        variations: int = 1,
        noise: float | None = None,
        seed: int = 0,
    ) -> list[Image.Image]:
        """Faces for an aligned picture, or for one identity vector (length,) as the encoder's file gives it.

        `noise` varies the vector: by 1 as much as one person's photos do. Default: 0 for one face, else 1.
        One face has the pose and expression that its vector suggests, and several have random ones.
        """
        return list(self.stream_renderings(source, variations, noise, seed))

    def stream_renderings(
        self, source: PictureLike | np.ndarray, variations: int, noise: float | None, seed: int
    ) -> Iterator[Image.Image]:
        require_range("variations", variations, 1, MOST_FILES)
        noise = float(variations > 1) if noise is None else noise
        require_range("noise", noise, 0)
        if isinstance(source, np.ndarray):
            source = torch.tensor(source)
        if isinstance(source, Tensor) and source.ndim == 1:
            if len(source) not in self.encoder.lengths or not source.isfinite().all():
                raise InputError(f"A vector for this model must be {self.encoder.lengths[0]} finite numbers.")
            vector = self.encoder.centred(source.float().cpu()[None])
        else:
            vector = self.encoder.vectors([aligned_face(source, self.spec.side, self.spec.template)[None]])
        for index in range(variations):
            rng = generator_for(seed, "render", index)
            varied = self.space.varied(vector, torch.randn(vector.shape, generator=rng), noise)
            yaws = self.yaws_at(torch.rand(1, generator=rng)) if variations > 1 else None
            expressions = self.any_expressions(1, rng) if variations > 1 else None
            yield to_pil(self.faces(varied, rng, yaws, expressions)[0])

    def read_vectors(self, path: Path) -> Tensor:
        """(count, length), from an .npy file."""
        lengths = self.encoder.lengths
        try:
            array = np.load(path, mmap_mode="r", allow_pickle=False)
            vectors = torch.from_numpy(np.atleast_2d(array).astype(np.float32))
        except (OSError, ValueError, EOFError, TypeError) as error:
            raise InputError(
                f"Cannot read vectors from {path}: {cause_of(error)}. Save plain numbers."
            ) from None
        if (
            vectors.ndim != 2
            or vectors.shape[1] not in lengths
            or not len(vectors)
            or not vectors.isfinite().all()
        ):
            raise InputError(
                f"{path} holds an array {array.shape}, and this model takes rows of {lengths[0]} finite "
                "numbers. Compute them with the model's own encoder."
            )
        return vectors

    @tools.Dataset.documents
    def dataset(self, out: str | Path, **options: Any) -> dict[str, Any]:
        """Write a folder for each invented person and return the manifest. The same call resumes it."""
        given = {name: value for name, value in options.items() if value is not None}
        return tools.DATASET(self, out=out, **given).scores

    @tools.Evaluate.documents
    def evaluate(self, data: str | Path | None = None, **options: Any) -> dict[str, Any]:
        return tools.EVALUATE(self, data=data, **options).scores

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        people = self.space.invented(torch.randn(count, self.spec.encoder.length))
        vectors = (people + self.encoder.centre)[:, : self.encoder.lengths[0]].contiguous()
        return {"vectors": vectors, "chances": torch.rand(count, self.generator.tokens)}

    def forward_for_export(self, vectors: Tensor, chances: Tensor) -> dict[str, Tensor]:
        """Uniform `chances` choose the masked tokens, of which there are always the usual number."""
        least, usual = self.spec.networks.render_masking
        mask = self.generator.mask_of(chances, max(least, usual), least)
        return {"faces": self(self.codes(self.encoder.centred(vectors)), mask)}
