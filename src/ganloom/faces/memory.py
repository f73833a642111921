"""What a face model knows of the people that it was trained on.

Its file is made to be shared, and holds only a `Split`. What tells of individuals is in a file of the run.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import safetensors.torch
import torch
from torch import Tensor

from ganloom.base.errors import InputError, cause_of, composed
from ganloom.base.files import existing_data, write_atomically
from ganloom.base.version import FORMAT_VERSION
from ganloom.base.warnings import warn
from ganloom.faces.data.people import FaceSet, People, everyone_in, read_everyone
from ganloom.faces.data.split import Photos, Split
from ganloom.faces.settings import Template
from ganloom.storage.model import Model

PRIVATE_FILE = "people.safetensors"  # in the run folder


@dataclass(frozen=True)
class Seen:
    """Whom the weights were ever trained on, as hashes: in this run, and in those that it started from."""

    names: frozenset[int] = frozenset()
    photos: frozenset[int] = frozenset()
    splits: frozenset[int] = frozenset()  # of the models that this speaks for

    @classmethod
    def of(cls, photos: Photos) -> "Seen":
        checksums = frozenset(checksum for own in photos.values() for checksum in own)
        return cls(frozenset(map(_hashed, photos)), checksums)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Seen":
        return cls(**{kind: frozenset(tensors.get(kind, torch.zeros(0)).tolist()) for kind in vars(cls())})

    def tensors(self) -> dict[str, Tensor]:
        return {kind: torch.tensor(sorted(hashes), dtype=torch.int64) for kind, hashes in vars(self).items()}

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.names | other.names, self.photos | other.photos, self.splits | other.splits)

    def among(self, photos: Photos, by_name: bool = True) -> set[str]:
        """Whoever has a photo that was trained on or, in whichever outer folder, such a person's name."""

        def has_known_name(name: str) -> bool:
            parts = PurePosixPath(name).parts
            return any(_hashed("/".join(parts[start:])) in self.names for start in range(len(parts)))

        return {
            name
            for name, own in photos.items()
            if not self.photos.isdisjoint(own) or (by_name and has_known_name(name))
        }


class ModelOfPeople(Model):
    """Its spec has a `side` and a `split`."""

    seen: Seen | None = None  # known while it trains, and if it comes from a run folder
    _trains_on: FaceSet | None = None

    def begin_training(self, data: FaceSet) -> None:
        self.seen, self._trains_on = Seen.of(data.training.photos), data
        self._add_seen(Seen())

    def inherit_people(self, source: "ModelOfPeople") -> None:
        """In a fine-tuning, whoever `source` was trained on is no stranger either."""
        assert self._trains_on
        if source.seen:
            self._add_seen(source.seen)
        elif divided := source._divided(everyone_in(self._trains_on.training.files, source._is_literal)):
            self._add_seen(Seen.of(divided[0].photos))

    @property
    def _is_literal(self) -> bool:
        return bool(self.spec.split.literal_layout)

    def _add_seen(self, more: Seen) -> None:
        assert self.seen and self._trains_on
        seen, held_out = self.seen | more, self._trains_on.held_out
        known = seen.among(held_out.photos, by_name=False)
        split = Split.of(self._trains_on.photos, held_out.names, known, held_out.reserved)
        split = split.model_copy(update={"literal_layout": self._trains_on.literal_layout or None})
        self.spec = self.spec.model_copy(update={"split": split})
        self.seen = seen | Seen(splits=frozenset({_hashed(split.model_dump_json(exclude_none=True))}))

    def private_tensors(self) -> dict[str, Tensor]:
        return self.seen.tensors() if self.seen else {}

    def keep_private(self, run: Path) -> None:
        self._add_seen(Seen.from_tensors(read_private(run)))  # the data may have changed at a resume
        content = safetensors.torch.save(self.private_tensors(), {"format_version": str(FORMAT_VERSION)})
        write_atomically(run / PRIVATE_FILE, content)

    def recall(self, private: Mapping[str, Tensor], path: Path) -> None:
        for run in [path] if path.is_dir() else path.absolute().parents[:2]:  # a checkpoint lies one deeper
            self.take_private(read_private(run))

    def take_private(self, kept: Mapping[str, Tensor]) -> None:
        """From a run's private file, unless that is of another model."""
        seen = Seen.from_tensors(kept)
        if _hashed(self.spec.split.model_dump_json(exclude_none=True)) in seen.splits:
            self.seen = seen

    def people_to_score(
        self,
        data: str | Path | None,
        unseen: str | Path | None = None,
        strict: bool = False,
        template: Template | None = None,
    ) -> tuple[People | None, People, str]:
        """The training people, if they are at hand; the people to score; and who those are."""
        path = existing_data(unseen) if unseen else self.data_to_score(data)
        everyone = read_everyone(path, self.spec.side, strict, template, self._is_literal)
        everyone.require_variety(path)
        if unseen:
            strangers = everyone.without(self.seen.among(everyone.photos, by_name=False) if self.seen else ())
            if len(strangers.names) < 2:
                raise InputError(f"{path} holds fewer than two people that training never saw. Add some.")
            return self.training_people(data), strangers, "the people given as unseen"
        if not self.spec.split.is_trained:
            return None, everyone, "everyone in the data"
        if (divided := self._divided(everyone)) is None:
            raise InputError(
                f"{path} is not the data that this model was trained on, and the model file cannot tell who "
                "in it is new. Evaluate its run folder, give the data as it was, or give strangers' photos "
                "as --unseen."
            )
        training, strangers = divided
        if len(strangers.names) > 1:
            if len(training):
                return training, strangers, "held-out people"
            return self.training_people(), strangers, "everyone in the data"
        if self.spec.split.holds_none_out and len(training.names) > 1:
            return training, training, "the training people, since none were held out"
        raise InputError(
            f"{path} holds fewer than two people that training never saw, going by their photos and their "
            "folders' names. Give the whole set, or strangers' photos as --unseen."
        )

    def training_people(self, data: str | Path | None = None) -> People | None:
        """Those in `data`, or else in the run's own if that is still where it was."""
        if data is None and not (self.training_data and self.training_data.exists()):
            return None
        everyone = read_everyone(self.data_to_score(data), self.spec.side, literal_layout=self._is_literal)
        divided = self._divided(everyone)
        return divided[0] if divided and len(divided[0].names) > 1 else None

    def _divided(self, everyone: People) -> tuple[People, People] | None:
        """Those who may have been trained on, and those who surely were not."""
        if self.seen:
            seen = self.seen.among(everyone.photos)
        else:
            unseen = self.spec.split.unseen(everyone.photos, everyone.fingerprint, everyone.reserved)
            if unseen is None:
                return None
            seen = set(everyone.names) - set(unseen)
        return everyone.without(set(everyone.names) - seen), everyone.without(seen)


def read_private(run: Path) -> dict[str, Tensor]:
    """Empty if the run has no such file."""
    try:
        return safetensors.torch.load((run / PRIVATE_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, safetensors.SafetensorError) as error:
        warn(f"Cannot read {run / PRIVATE_FILE}: {cause_of(error)}. `ganloom resume` writes it again.")
        return {}


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.sha256(composed(text).encode(errors="replace")).digest()[:7])
