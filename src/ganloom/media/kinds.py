"""Telling pictures, sounds and videos apart, where they lie together."""

from contextlib import suppress
from typing import IO, Literal, TypeAlias

from ganloom.media.containers import UnreadableMedia, open_container
from ganloom.media.picture_files import is_still_picture, picture_suffixes
from ganloom.media.video import has_frames

Medium: TypeAlias = Literal["picture", "sound", "video"]

_SOUNDS = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff", ".wma", ".caf", ".au")
_VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv")
# For messages, so only the usual ones.
PICTURE_FORMATS = "PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP or GIF"
SOUND_FORMATS = "WAV, FLAC, MP3, Ogg, M4A or AIFF"
VIDEO_FORMATS = "MP4, MOV, MKV, WebM, AVI or GIF"
PICTURE_OR_VIDEO = f"picture ({PICTURE_FORMATS}) or video ({VIDEO_FORMATS})"


def medium_by_name(name: str) -> Medium | None:
    name = name.lower()
    if name.endswith(picture_suffixes()):
        return "picture"
    return "sound" if name.endswith(_SOUNDS) else "video" if name.endswith(_VIDEOS) else None


def medium_of(file: IO[bytes], name: str) -> Medium | None:
    """By its content. A file that shows none goes by its name, so that its own reader gives the cause."""
    if is_still_picture(file):
        return "picture"
    named = medium_by_name(name)
    if named == "sound":  # its cover art would pass for a video
        return named
    if has_frames(file):
        return "video"
    with suppress(UnreadableMedia), open_container(file, "audio") as container:
        return "video" if named == "video" and container.streams.video else "sound"
    return named
