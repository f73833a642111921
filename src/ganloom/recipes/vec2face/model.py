"""A trained Vec2Face: faces from vectors or photos, whole data sets, and scores."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, cause_of, require_range
from ganloom.faces.data.crops import aligned_face
from ganloom.faces.encoding.scores import cosines
from ganloom.media.pictures import PictureLike, as_saved, to_pil
from ganloom.recipes.vec2face.attributes import FaceAttribute
from ganloom.recipes.vec2face.dataset import write_dataset
from ganloom.recipes.vec2face.evaluation import evaluate
from ganloom.recipes.vec2face.options import MOST_PROCESSES, Checking, DatasetOptions, Evaluate
from ganloom.recipes.vec2face.rendering import Renderer
from ganloom.recipes.vec2face.sections import SketchNetworks
from ganloom.tools.limits import MOST_FILES

MOST_DRAWS = 200  # for one sample


class Vec2Face(Renderer):
    def draw(self, rng: torch.Generator, *, run: str | Path | None = None, unchecked: bool = False) -> Tensor:
        """A face that is no training person's. A model file on its own needs its `run`, or `unchecked`."""
        Checking.of({"run": run, "unchecked": unchecked})
        real = self.real_people(run, unchecked)
        for _ in range(MOST_DRAWS):
            person, photo = torch.randn(2, 1, self.spec.encoder.length, generator=rng)
            vector = self.space.varied(self.space.invented(person), photo)
            face = self.faces(vector, rng, expressions=self.any_expressions(1, rng))
            if not len(real):
                return face[0]
            if cosines(self.encoder.vectors([as_saved(face)]), real).max() < float(self.space.match):
                return face[0]
        raise InputError(
            f"{MOST_DRAWS} faces in a row were too like a training person. Train for longer or on more "
            "people. --unchecked draws them anyway."
        )

    def record_for(self, **options: Any) -> dict[str, Any]:
        return {"unchecked": bool(options.get("unchecked"))}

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
        if noise is None:
            noise = 1.0 if variations > 1 else 0.0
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

    def dataset(
        self,
        out: str | Path,
        *,
        identities: int,
        per_identity: int,
        seed: int = 0,
        separation: float | None = None,
        match: float | None = None,
        noise: float = 1,
        quality: float | None = None,
        yaw: float | None = None,
        yaw_share: float | None = None,
        detector: str | Path | None = None,
        tries: int = 30,
        format: Literal["png", "jpg"] = "png",
        run: str | Path | None = None,
        unchecked: bool = False,
        processes: int = 1,
        attributes: Sequence[FaceAttribute] = (),
    ) -> dict[str, Any]:
        """Write a folder for each invented person and return the manifest. The same call resumes it.

        The keywords are the flags of `ganloom vec2face dataset`, and `attributes` are goals of your own.
        """
        options = {
            "identities": identities,
            "per_identity": per_identity,
            "seed": seed,
            "separation": separation,
            "match": match,
            "noise": noise,
            "quality": quality,
            "yaw": yaw,
            "yaw_share": yaw_share,
            "detector": detector,
            "tries": tries,
            "format": format,
            "run": run,
            "unchecked": unchecked,
        }
        request = DatasetOptions.of({name: value for name, value in options.items() if value is not None})
        require_range("processes", processes, 1, MOST_PROCESSES)
        real = self.real_people(run, unchecked)
        return write_dataset(self, Path(out), request, real, attributes or (), processes)

    def evaluate(
        self,
        data: str | Path | None = None,
        *,
        unseen: str | Path | None = None,
        count: int | None = None,
        seed: int = 0,
        second_encoder: str | Path | None = None,
        recogniser: bool = False,
        dataset: str | Path | None = None,
        pairs: str | Path | None = None,
        lpips: str | Path | None = None,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Scores redrawn held-out photos, and `count` invented people or else those of `dataset`.

        `second_encoder` is a file, or "none"; by default one is trained. With `recogniser`, one ArcFace is
        trained on synthetic and one on real people. Each verifies held-out people, or a list of `pairs`.
        `lpips` adds that distance to the photos: give the file of its heads, or "package".
        """
        sets = {"data": data, "unseen": unseen, "count": count, "dataset": dataset, "pairs": pairs}
        judges = {"second_encoder": second_encoder, "recogniser": recogniser, "lpips": lpips}
        return evaluate(self, Evaluate.of({"seed": seed, "strict": strict, **sets, **judges}))

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        people = self.space.invented(torch.randn(count, self.spec.encoder.length))
        vectors = (people + self.encoder.centre)[:, : self.encoder.lengths[0]].contiguous()
        return {"vectors": vectors, "chances": torch.rand(count, self.generator.tokens)}

    def forward_for_export(self, vectors: Tensor, chances: Tensor) -> dict[str, Tensor]:
        """Uniform `chances` vary the detail, or choose the usual number of masked tokens."""
        codes = self.codes(self.encoder.centred(vectors))
        if isinstance(self.spec.networks, SketchNetworks):
            return {"faces": self(codes, (chances,))}
        least, usual = self.spec.networks.render_masking
        return {"faces": self(codes, self.generator.mask_of(chances, max(least, usual), least))}

    def held_data(self) -> str | None:
        if isinstance(self.spec.networks, SketchNetworks):
            return "This model holds its people's eigenfaces, which fit their photos better than others."
        return None
