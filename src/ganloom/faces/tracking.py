"""Steadying faces' landmarks from one video frame to the next."""

from dataclasses import replace

from ganloom.faces.detection import Face

MEMORY_SECONDS = 0.15  # how long a still face's landmarks are averaged over
QUICK_MOVE = 0.08  # of the face's size per frame; such a move is followed at once, so that nothing lags


class Tracker:
    def __init__(self) -> None:
        self.faces: list[Face] = []
        self.seconds = 0.0

    def follow(self, found: list[Face], seconds: float) -> list[Face]:
        """The faces of the frame at `seconds`, smoothed. The main face stays first while it is in view."""
        elapsed, known, new = max(seconds - self.seconds, 1e-3), [], list(found)
        for before in self.faces:
            moves = [float((face.landmarks - before.landmarks).mean(0).norm()) / face.size for face in new]
            if moves and min(moves) < 0.5:
                face = new.pop(moves.index(min(moves)))
                pace = min(1.0, elapsed / (elapsed + MEMORY_SECONDS) + (min(moves) / QUICK_MOVE) ** 2)
                known.append(replace(face, landmarks=before.landmarks.lerp(face.landmarks, pace)))
        self.faces, self.seconds = known + new, seconds
        return self.faces
