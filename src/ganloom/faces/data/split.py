"""Who is held out, and how a model file recognises those people again without holding their names."""

import hashlib
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence

from pydantic import Field, NonNegativeInt

from ganloom.config.settings import Pinned, Section

Photos = Mapping[str, Sequence[int]]  # by each person's name, the checksums of their photos


def held_out_first(names: Iterable[str], reserved: Collection[str] = ()) -> list[str]:
    """`reserved` lead. Shuffled by a hash, so that two people's order does not depend on anyone else."""
    return sorted(
        names, key=lambda name: (name not in reserved, zlib.crc32(name.encode(errors="replace")), name)
    )


class Group(Section):
    """One digest of several people's photos. Only someone who has all those very files can match it."""

    people: NonNegativeInt = 0
    digest: str = ""

    @classmethod
    def of(cls, photos: Photos, names: Collection[str]) -> "Group":
        names = set(names)
        content = repr([sorted(own) for name, own in photos.items() if name in names])
        return cls(people=len(names), digest=hashlib.sha256(content.encode()).hexdigest()[:16])


class Listed(Section):
    fingerprint: str
    held_out: tuple[str, ...]


class Split(Section):
    """What a model file remembers of its data."""

    is_trained: bool = False  # and not imported
    training: Group = Group()
    held_out: Group = Group()
    literal_layout: Pinned = None
    listed: Listed | None = Field(None, exclude=True)  # if the file came with names. They are never written.

    @classmethod
    def of(
        cls,
        photos: Photos,
        held_out: Collection[str],
        seen: Collection[str] = (),
        reserved: Collection[str] = (),
    ) -> "Split":
        """`seen` are those of `held_out` on whom the weights were trained earlier."""
        if not seen:
            training = Group.of(photos, photos.keys() - set(held_out))
            return cls(is_trained=True, training=training, held_out=Group.of(photos, held_out))
        order = held_out_first(held_out, reserved)
        return cls(is_trained=True, held_out=Group.of(photos, order[: min(map(order.index, seen))]))

    @property
    def holds_none_out(self) -> bool:
        return not self.listed.held_out if self.listed else self.training.people > self.held_out.people == 0

    def is_of(self, training: Photos, fingerprint: str) -> bool:
        """Whether it was trained on just these people, in this order."""
        if self.listed:
            return self.listed.fingerprint == fingerprint
        return self.training == Group.of(training, training)

    def unseen(self, photos: Photos, fingerprint: str, reserved: Collection[str]) -> list[str] | None:
        """Those who were surely not trained on. None if this is other data, or too much of it has changed.

        It is enough that either group is as it was, whatever has been added to the other or taken from it.
        """
        if self.listed:
            found = [name for name in self.listed.held_out if name in photos]
            return found if found or fingerprint == self.listed.fingerprint else None
        order = held_out_first(photos, reserved)
        first_trained = len(order) - self.training.people
        if self.training.people and Group.of(photos, order[first_trained:]) == self.training:
            return order[:first_trained]
        held_out = order[: self.held_out.people]
        return held_out if held_out and Group.of(photos, held_out) == self.held_out else None
