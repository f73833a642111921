"""A trained CMCGAN: translation in both directions, and the four paths."""

import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ganloom.backend.randomness import generator_for
from ganloom.base.errors import InputError, class_number, require_range
from ganloom.media.pictures import PictureLike, contact_sheet, cover, opaque, read_picture, to_bytes, to_pil
from ganloom.media.sounds import loudest, read_sound
from ganloom.recipes.cmcgan import evaluation
from ganloom.recipes.cmcgan.networks import Generator, Shape
from ganloom.recipes.cmcgan.settings import TranslationCount
from ganloom.recipes.cmcgan.spec import Spec
from ganloom.recipes.cmcgan.translator import Translator
from ganloom.tools.keywords import validated
from ganloom.tools.limits import MOST_FILES

EXAMPLES = 10  # pairs in a preview, and in a model file that keeps real ones
PAUSE_SECONDS = 0.3  # between the sounds of a preview

Examples = tuple[Tensor, Tensor, Tensor]  # pictures and spectrograms in −1..1, and their kinds


def as_picture(spectrograms: Tensor, shape: Shape) -> Tensor:
    """At the size of the pictures, with low frequencies at the bottom."""
    return F.interpolate(spectrograms.flip(2), shape[1:], mode="bilinear", antialias=True).expand(
        -1, shape[0], -1, -1
    )


class CMCGAN(Translator):
    """`label` is a class's name, for a model that was trained with `model.labels`."""

    example_pictures: Tensor
    example_sounds: Tensor
    example_kinds: Tensor

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        if spec.pairs.in_model:
            self.register_buffer("example_pictures", torch.zeros(EXAMPLES, *spec.picture))
            self.register_buffer("example_sounds", torch.zeros(EXAMPLES, *self.sound_shape))
            self.register_buffer("example_kinds", torch.arange(EXAMPLES))

    def to_image(
        self, sound: str | Path | Tensor, *, variations: int = 1, label: str | None = None, seed: int = 0
    ) -> list[Image.Image]:
        """Pictures for the loudest part of a sound file, or of a wave (samples,) at `sound_rate`."""
        return list(self.stream_images(sound, variations, label, seed))

    def stream_images(
        self, sound: str | Path | Tensor, variations: int, label: str | None, seed: int
    ) -> Iterator[Image.Image]:
        form = self.spec.spectrogram
        if not isinstance(sound, Tensor):
            sound = read_sound(Path(sound), form.rate, form.samples)
        elif sound.ndim != 1 or not len(sound) or not sound.is_floating_point():
            raise InputError(
                f"A wave must be floats shaped (samples,), not {sound.dtype} {tuple(sound.shape)}."
            )
        spectrogram = form.of(loudest(sound.detach().cpu().float(), form.samples))
        return map(to_pil, self._variations(self.generators.to_picture, spectrogram, variations, label, seed))

    def to_sound(
        self, picture: PictureLike, *, variations: int = 1, label: str | None = None, seed: int = 0
    ) -> list[Tensor]:
        """Waves (samples,) at `sound_rate`."""
        spectrograms = self.to_spectrograms(picture, variations=variations, label=label, seed=seed)
        return list(map(self.spec.spectrogram.to_wave, spectrograms))

    def to_spectrograms(
        self, picture: PictureLike, *, variations: int = 1, label: str | None = None, seed: int = 0
    ) -> list[Tensor]:
        """What `to_sound` makes its waves from: (1, bands, time) in −1..1, with the lowest band first."""
        return list(self.stream_spectrograms(picture, variations, label, seed))

    def stream_spectrograms(
        self, picture: PictureLike, variations: int, label: str | None, seed: int
    ) -> Iterator[Tensor]:
        channels, height, width = self.spec.picture
        fitted = cover(opaque(read_picture(picture, self.value_scale), channels), (height, width))
        return self._variations(self.generators.to_sound, fitted, variations, label, seed)

    def _variations(
        self, generator: Generator, source: Tensor, count: int, label: str | None, seed: int
    ) -> Iterator[Tensor]:
        require_range("variations", count, 1, MOST_FILES)
        content = zlib.crc32(to_bytes(source).numpy().tobytes())
        for index in range(count):
            yield self.translator(generator, label, generator_for(seed, content, index))(source)

    def translator(
        self, generator: Generator, label: str | None, rng: torch.Generator
    ) -> Callable[[Tensor], Tensor]:
        """Translates one input at a time, always with the same z."""
        kinds = torch.tensor([self.label_index(label)])
        noise = torch.randn(1, self.spec.networks.latent, generator=rng)
        return torch.no_grad()(lambda source: self.translate(generator, source[None], kinds, noise)[0].cpu())

    def label_index(self, label: str | None) -> int:
        """For a translation, which needs a label if the model was trained with them."""
        if label is None and self.label_count:
            raise InputError(f"This model needs --label, one of: {', '.join(self.spec.classes[:30])}.")
        return self._kind(label) or 0

    def inputs_for_export(self, count: int) -> dict[str, Tensor]:
        inputs = {
            "pictures": torch.rand(count, *self.spec.picture) * 2 - 1,
            "spectrograms": torch.rand(count, *self.sound_shape) * 2 - 1,
            "noise": torch.randn(count, self.spec.networks.latent),
        }
        return inputs | {"labels": torch.randint(self.label_count, (count,))} if self.label_count else inputs

    def forward_for_export(
        self, pictures: Tensor, spectrograms: Tensor, noise: Tensor, labels: Tensor | None = None
    ) -> dict[str, Tensor]:
        kinds = noise[:, 0].long() * 0 if labels is None else labels
        return {
            "pictures_of_sounds": self.translate(self.generators.to_picture, spectrograms, kinds, noise),
            "spectrograms_of_pictures": self.translate(self.generators.to_sound, pictures, kinds, noise),
        }

    def _kind(self, label: str | None) -> int | None:
        return None if label is None else class_number(label, self.spec.classes[: self.label_count])

    def _generated_pairs(self, count: int, rng: torch.Generator, kind: int | None = None) -> Examples:
        """Pairs of the model's own making: a random code, translated to and fro until the two agree."""
        nets, options = self.generators, self.spec.networks
        kinds = torch.randint(max(self.label_count, 1), (count,), generator=rng)
        kinds = kinds if kind is None else torch.full_like(kinds, kind)
        code, noise = (
            torch.randn(count, n, generator=rng).to(self.device) for n in (options.code, options.latent)
        )
        v = nets.to_picture.decode(F.leaky_relu(code, 0.2), self.condition(kinds.to(self.device), noise))
        for _ in range(2):
            a = self.translate(nets.to_sound, v, kinds, noise)
            v = self.translate(nets.to_picture, a, kinds, noise)
        return v, a, kinds

    def draw(self, rng: torch.Generator, *, label: str | None = None) -> Tensor:
        """The four paths of one example, a row each: input, middle, result."""
        nets, shape, kind = self.generators, self.spec.picture, self._kind(label)
        if self.spec.pairs.in_model:
            index = torch.randint(EXAMPLES, (1,), generator=rng)
            v, a = self.example_pictures[index], self.example_sounds[index]
            kinds = self.example_kinds[index] if kind is None else torch.tensor([kind])
        else:
            v, a, kinds = self._generated_pairs(1, rng, kind)
        noise = torch.randn(1, self.spec.networks.latent, generator=rng)

        def through(generator: Generator, inputs: Tensor) -> Tensor:
            return self.translate(generator, inputs, kinds, noise)

        a_hat, v_hat = through(nets.to_sound, v), through(nets.to_picture, a)
        a_within, v_within = through(nets.within_sound, a), through(nets.within_picture, v)
        rows = (
            (v, as_picture(a_hat, shape), through(nets.to_picture, a_hat)),
            (as_picture(a, shape), v_hat, as_picture(through(nets.to_sound, v_hat), shape)),
            (as_picture(a, shape), as_picture(a_within, shape), through(nets.to_picture, a_within)),
            (v, v_within, as_picture(through(nets.to_sound, v_within), shape)),
        )
        return contact_sheet(torch.cat([cell for row in rows for cell in row]), columns=3)

    def preview(self, examples: Examples | None = None) -> dict[str, Tensor]:
        """A column per example: its sound and three pictures from that, its picture and a sound from that.

        The last row can be heard, as can the sounds made from the second.
        """
        if examples is None and self.spec.pairs.in_model:
            examples = self.example_pictures, self.example_sounds, self.example_kinds
        v, a, kinds = (
            x.to(self.device) for x in examples or self._generated_pairs(EXAMPLES, generator_for("pairs"))
        )
        nets, shape = self.generators, self.spec.picture
        noise = torch.randn(3, EXAMPLES, self.spec.networks.latent, generator=generator_for("preview"))
        pictures = [self.translate(nets.to_picture, a, kinds, z) for z in noise]
        sounds, back = (self.translate(nets.to_sound, x, kinds, noise[0]) for x in (v, pictures[0]))
        rows = [as_picture(a, shape), *pictures, v, as_picture(sounds, shape)]
        return {
            "samples": contact_sheet(torch.cat(rows), EXAMPLES),
            "picture-to-sound": self._concatenated_waves(sounds),
            "sound-to-picture-to-sound": self._concatenated_waves(back),
        }

    def _concatenated_waves(self, spectrograms: Tensor) -> Tensor:
        pause = (0, round(PAUSE_SECONDS * self.sound_rate))
        return torch.cat([F.pad(self.spec.spectrogram.to_wave(sound), pause) for sound in spectrograms])

    def held_data(self) -> str | None:
        held = f"This model holds {EXAMPLES} real pairs, so whoever has it has those pictures and sounds."
        return held if self.spec.pairs.in_model else None

    def caveats(self) -> list[str]:
        warning = (
            "The reference trainer's encoders are blind, so this model ignores its input. "
            "It only draws the class that --label names."
        )
        return [warning] if self.spec.is_reference else []

    @validated
    def evaluate(
        self,
        data: str | Path | None = None,
        *,
        count: TranslationCount = 1000,
        seed: int = 0,
        strict: bool = False,
    ) -> dict[str, Any]:
        """Scores of up to `count` translations each way, from the part of `data` that training held out.

        `data` is by default the run's own. `strict` refuses a file that cannot be used.
        """
        return evaluation.evaluate(self, self.data_to_score(data), count, seed, strict)
