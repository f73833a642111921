"""Following faces from one video frame to the next, and steadying their landmarks."""

from dataclasses import dataclass, replace

from torch import Tensor

from ganloom.faces.detecting.finder import Face

MEMORY_SECONDS = 0.15  # how long a still face's landmarks are averaged over
QUICK_MOVE = 0.08  # of the face's size; an unforeseen move that large is followed at once
LOST_SECONDS = 1.0  # how long a face keeps its rank while it is blurred or covered
MUCH_LARGER = 1.5  # a face this many times the main one's size takes its place


@dataclass(eq=False)
class _Track:
    face: Face
    first_seen: float
    last_seen: float
    velocity: Tensor | float = 0.0  # x and y, in pixels a second

    def claim(self, faces: list[Face], seconds: float) -> None:
        """Take the one of `faces` that continues this track out of the list, if there is one."""
        moves = [float((face.landmarks - self.face.landmarks).mean(0).norm()) / face.size for face in faces]
        if moves and min(moves) < 0.5:
            self._follow(faces.pop(moves.index(min(moves))), seconds)

    def _follow(self, face: Face, seconds: float) -> None:
        """An alpha-beta filter, since a plain average would trail behind a face that moves slowly."""
        elapsed = max(seconds - self.last_seen, 1e-3)
        expected = self.face.landmarks + self.velocity * elapsed
        surprise = (face.landmarks - expected).mean(0)
        quickness = float(surprise.norm()) / (QUICK_MOVE * face.size)
        alpha = min(1.0, elapsed / (elapsed + MEMORY_SECONDS) + quickness**2)
        self.velocity = self.velocity + alpha**2 / (2 - alpha) * surprise / elapsed
        self.face, self.last_seen = replace(face, landmarks=expected.lerp(face.landmarks, alpha)), seconds


class Tracker:
    def __init__(self, only_main: bool = False) -> None:
        self.only_main = only_main
        self.tracks: list[_Track] = []  # the main face's first

    def update(self, found: list[Face], seconds: float) -> list[Face]:
        """The faces of the frame at `seconds`, smoothed, the main one first."""
        new = list(found)
        for track in self.tracks:
            track.claim(new, seconds)
        self.tracks = [track for track in self.tracks if seconds - track.last_seen <= LOST_SECONDS]
        self.tracks += [_Track(face, seconds, seconds) for face in new]
        if not (seen := [track for track in self.tracks if track.last_seen == seconds]):
            return []
        largest = max(seen, key=lambda track: track.face.prominence)
        if largest.face.prominence > MUCH_LARGER * self.tracks[0].face.size:
            self.tracks.sort(key=lambda track: track is not largest)
        # While the main face is missed, nobody who was beside it takes over. A new face does, as after a cut.
        main = self.tracks[0]
        heirs = [track for track in seen if track is main or track.first_seen > main.last_seen]
        self.tracks.sort(key=lambda track: track is not main and track not in heirs)
        shown = heirs[:1] if self.only_main else [track for track in self.tracks if track in seen]
        return [track.face for track in shown]
