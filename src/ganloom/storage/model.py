"""The part of a recipe that inference needs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import torch
from PIL import Image
from torch import Tensor, nn

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, require_range
from ganloom.base.files import existing_data
from ganloom.config.settings import Section
from ganloom.media.deep_images import to_image
from ganloom.media.pictures import contact_sheet, to_pil, with_record
from ganloom.media.print_tags import Tags
from ganloom.media.scales import Scale

MOST_HELD = 10_000_000  # samples that are returned together. `stream` holds none, and has no limit.


class Model(nn.Module):
    """A generator that can be rebuilt from its `spec`, which model files keep as JSON."""

    spec_type: ClassVar[type[Section]] = Section
    fps: float | None = None
    """Set by a model whose samples are clips: (frames, channels, height, width), or lists of PIL images."""
    clip_suffix = ".mp4"
    """The format that its clips are written in, unless the user names one."""
    sound_rate: int | None = None
    """Samples per second, set by a model that makes sounds."""

    def __init__(self, spec: Any) -> None:
        super().__init__()
        self.spec = spec
        self.training_data: Path | None = None  # known if it comes from a run folder
        self.recipe_type: Any = None  # the `Recipe` class that it came from, whose tools it can use

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def value_scale(self) -> Scale | None:
        """That of data with more than 8 bits, if the spec keeps it under this name."""
        return getattr(self.spec, "value_scale", None)

    def as_image(self, picture: Tensor, tags: Tags | None = None) -> Image.Image:
        """One of its pictures in −1..1, in the range and depth of its data."""
        return to_image(picture, self.value_scale, tags)

    def draw(self, rng: torch.Generator) -> Tensor:
        """One picture (channels, height, width) in −1..1, decided by the CPU generator `rng`.

        A subclass may add keyword options, which `sample` and `generate` pass on.
        """
        raise NotImplementedError

    @torch.no_grad()
    def stream(self, count: int = 1, seed: int = 0, **options: Any) -> Iterator[Tensor]:
        """Samples one at a time. Asking for more leaves the earlier ones as they were."""
        require_range("count", count, 1)
        for index in range(count):
            with evaluating(self):  # a callback may sample during training
                sample = self.draw(generator_for(seed, "sample", index), **options)
            yield sample.clamp(-1, 1).cpu()

    def stream_frames(self, count: int = 1, seed: int = 0, **options: Any) -> Iterator[Iterator[Tensor]]:
        """The clips of `stream`, each as an iterator of frames. Several may be advanced side by side.

        A model that draws each frame only when it is asked for can write clips of any length.
        """
        return (iter(clip) for clip in self.stream(count, seed, **options))

    def clip_length(self, **options: Any) -> int | None:
        """The frames of a clip with these options, if the model can tell, for showing progress."""
        return None

    def generate(self, count: int = 1, seed: int = 0, **options: Any) -> Tensor:
        """Samples as one tensor (count, channels, height, width) in −1..1."""
        require_holdable(count)
        return torch.stack(list(self.stream(count, seed, **options)))

    def sample(self, count: int = 1, seed: int = 0, **options: Any) -> list[Any]:
        """Samples as PIL images."""
        require_holdable(count)
        samples = self.stream(count, seed, **options)
        if self.fps:
            return [list(map(to_pil, sample)) for sample in samples]
        tags, record = self.tags_for(**options), self.record_for(**options)
        return [with_record(self.as_image(sample, tags), record) for sample in samples]

    def tags_for(self, **options: Any) -> Tags:
        """The colour profile and DPI of a picture that was drawn with these options."""
        return {}

    def record_for(self, **options: Any) -> dict[str, Any]:
        """What the metadata of a picture that was drawn with these options says. It is made to be shared."""
        return {}

    def caveats(self) -> list[str]:
        """What someone who loads this model should be warned of."""
        return []

    def held_data(self) -> str | None:
        """A sentence for training and the card, if the model holds some of its data by its nature."""
        return None

    def keep_private(self, run: Path) -> None:
        """Write into the run folder what using the model needs, and its shared file must not hold."""

    def recall(self, private: Mapping[str, Tensor], path: Path) -> None:
        """Read that again, on being loaded from `path`. A checkpoint also gives its recipe's `private`."""

    def preview(self) -> dict[str, Tensor]:
        """Fixed-noise pictures (channels, height, width), clips, or sounds (samples,)."""
        return {"samples": contact_sheet(self.generate(9))}

    def evaluate(self, data: str | Path | None = None) -> dict[str, Any]:
        """Scores, each with what computed it. A subclass may add keyword options."""
        raise InputError(f"{type(self).__name__} defines no evaluate(). Add one to its recipe's file.")

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        """Random inputs of `forward_for_export` by name, each with a first axis of `count`."""
        raise InputError(
            f"{type(self).__name__} defines no inputs_for_export() and forward_for_export(). Add them."
        )

    def forward_for_export(self, *arguments: Any, **inputs: Any) -> dict[str, Tensor]:
        """The outputs by name. It must not be random, or depend on the batch's size."""
        raise NotImplementedError

    def data_to_score(self, data: str | Path | None) -> Path:
        """`data`, or else the run's own."""
        return existing_data(self.training_data if data is None else data)


def require_holdable(count: int) -> None:
    require_range("count", count, 1)
    if count > MOST_HELD:
        raise InputError(f"count is {count:,}, past the limit of {MOST_HELD:,}. Take them from stream().")


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """In eval mode, after which each part has its own mode again."""
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode
