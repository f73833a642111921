"""Watching for memorisation while a StyleGAN2 trains. It works in pixels, so it needs no download."""

import time
from functools import cached_property
from statistics import fmean

from torch import Tensor

from ganloom.data.holding_out import MOST_HELD_OUT
from ganloom.data.pictures import PictureSet, batch_for
from ganloom.data.thumbnails import as_rows, shrunk
from ganloom.engine.health import variety
from ganloom.engine.validation import History, Measures
from ganloom.metrics.copies import CopyFinder
from ganloom.metrics.distances import patch_distance
from ganloom.metrics.membership import PIXEL_SIDE, distances_to, pixel_membership
from ganloom.recipes.stylegan2.model import StyleGAN2

# A model that fits a clustered set well has a membership near 0.6. To count as memorising, its whole interval
# must lie above this, and the model to fall back on must lie below.
MEMORISING = 0.65
MOST_WORSE = 1.25  # times the last model's distance, for an earlier one to replace it
FEWEST_TO_CHECK = 3  # training pictures, whose spacing tells what counts as a copy
FEWEST_UNSEEN = 10  # for a membership
FEWEST_SAMPLES, MOST_SAMPLES, MOST_PIXELS = 32, 512, 1 << 22  # of one measurement
GAP_EXAMPLES, GAP_SHARE = 4096, 0.1  # between two: so many examples, and this share of the steps so far


class Memorisation:
    """One half of the held-out pictures chooses the model, if `may_choose`. The other is for reporting."""

    def __init__(self, model: StyleGAN2, data: PictureSet, batch: int, may_choose: bool) -> None:
        self.model, self.batch, self.set_size = model, batch, len(data)
        self.training, unseen = data.some(MOST_HELD_OUT), data.unseen or data.part([])
        self.may_choose = may_choose and len(unseen) >= 2 * FEWEST_UNSEEN
        self.for_choice, self.for_report = (
            part.some(MOST_HELD_OUT) for part in (unseen.halves() if self.may_choose else (unseen, unseen))
        )
        _, height, width = data.shape
        self.count = max(FEWEST_SAMPLES, min(MOST_SAMPLES, MOST_PIXELS // (height * width), 4 * len(data)))
        self._thumbnails: dict[str, Tensor] = {}

    def is_due(self, step: int, last: int) -> bool:
        return self.may_choose and step - last >= max(GAP_EXAMPLES / self.batch, GAP_SHARE * last)

    def measure(self) -> Measures:
        samples, unseen = self._samples(self.count), self._pixels(self.for_choice)
        # Blur brings samples near to every picture, and patches overlook shapes, so the distance has both.
        reach = float(distances_to(as_rows(samples), as_rows(unseen)).mean())
        found = pixel_membership(self._pixels(self.training), unseen, samples)
        distance = reach * patch_distance(unseen.float(), samples.float())
        return {"membership": found.chance, "membership_low": found.low, "distance": distance}

    def best(self, history: History) -> int | None:
        safe = [step for step, own in history.items() if own["membership"] <= MEMORISING]
        return min(safe, key=lambda step: history[step]["distance"], default=None)

    def judge(self, step: int, earlier: Measures) -> tuple[bool, str | None]:
        last = self.measure()
        if last["membership_low"] <= MEMORISING:
            return False, None
        rise = (
            f"Memorisation set in: on half of the held-out pictures, membership rose from "
            f"{earlier['membership']:.2f} at step {step} to {last['membership']:.2f}."
        )
        if earlier["distance"] > MOST_WORSE * last["distance"]:
            return False, f"{rise} That model drew much worse, so the last one stays. Both have a checkpoint."
        return True, f"{rise} So the run's model is that of step {step}. The last one has a checkpoint."

    def conclude(self, is_earlier: bool) -> str:
        if is_earlier:
            self.model.spec = self.model.spec.model_copy(update={"chosen_on_half": True})
        samples = self._samples(self.count)
        share = variety(samples / 255, self._pixels(self.training) / 255)
        varied = "of unknown variety beside" if share is None else f"{share:.0%} as varied as"
        nearness = self._on_copies(samples) if self._lacks_unseen else self._on_membership(samples)
        return f"Samples are {varied} the training set, and {nearness}."

    def closing_seconds(self) -> float:
        """It reads the pictures now, so that only drawing and comparing are left."""
        for part in filter(len, (self.training, self.for_choice, self.for_report)):
            self._pixels(part)
        if self._lacks_unseen:
            _ = self._finder
        self._samples(count := min(self.count, batch_for(self.training.shape)))  # the first pass is slow
        began = time.monotonic()
        self._samples(count)
        return 2 * (1 + self.may_choose) * (time.monotonic() - began) * self.count / count

    def _on_membership(self, samples: Tensor) -> str:
        chance, low, high = pixel_membership(
            self._pixels(self.training), self._pixels(self.for_report), samples
        )
        verdict = "lie much" if low > MEMORISING else "lie" if low > 0.5 else "do not lie measurably"
        return (
            f"{verdict} nearer to it than to {len(self.for_report):,} unseen pictures"
            f"{', so the model has memorised' if low > MEMORISING else ''} "
            f"(membership {chance:.2f}, between {low:.2f} and {high:.2f}; 0.5 reveals nothing)"
        )

    def _on_copies(self, samples: Tensor) -> str:
        if self.set_size < FEWEST_TO_CHECK:
            return "so few pictures can only be copied"
        share = fmean(one.is_copy for one in self._finder.nearest(samples / 127.5 - 1))
        among = f" of the {len(self.training):,} compared" if len(self.training) < self.set_size else ""
        return (
            f"{share:.0%} of {len(samples)} raw ones are copies or plain blends of training pictures{among}"
        )

    @property
    def _lacks_unseen(self) -> bool:
        return len(self.for_report) < FEWEST_UNSEEN

    @cached_property
    def _finder(self) -> CopyFinder:
        return CopyFinder(self.training)

    def _samples(self, count: int) -> Tensor:
        return shrunk(self.model.batches(count, seed=0), PIXEL_SIDE)

    def _pixels(self, part: PictureSet) -> Tensor:
        if part.fingerprint not in self._thumbnails:
            self._thumbnails[part.fingerprint] = shrunk(part.batches(), PIXEL_SIDE)
        return self._thumbnails[part.fingerprint]
