"""`ganloom faces setup`: getting a detector and an identity encoder, from their makers or from a path."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ganloom.base.errors import InputError, in_lines
from ganloom.base.progress import ProgressSink
from ganloom.faces.detecting.detector import Detector, onnx_files_in
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.installed import FLAGS, Role, forget, install, installed, kept
from ganloom.faces.tools import Setup
from ganloom.storage.loading import read_model
from ganloom.tools.declaring import Result
from ganloom.weights.hub import download_checked, located


@dataclass(frozen=True)
class Published:
    name: str
    repository: str
    file: str
    sha256: str  # as OpenCV's model zoo publishes it
    licence: str

    @property
    def page(self) -> str:
        return f"https://huggingface.co/{self.repository}"


PUBLISHED: dict[Role, Published] = {
    "detector": Published(
        "YuNet",
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        "MIT",
    ),
    "encoder": Published(
        "SFace",
        "opencv/face_recognition_sface",
        "face_recognition_sface_2021dec.onnx",
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
        "Apache-2.0",
    ),
}
_MTCNN_FILES = [
    f"{name}{suffix}" for name in ("pnet", "rnet", "onet") for suffix in (".pt", ".pth", ".safetensors")
]
_OWN_TERMS = "its maker's. InsightFace's and SimSwap's weights are for non-commercial research only"


def setup(model: None, request: Setup, progress: ProgressSink) -> Result:
    """A failure with one of the two does not keep the other from being set up."""
    given: dict[Role, str | Path | None] = {"detector": request.detector, "encoder": request.identity_encoder}
    paths, lines, failures = [], [], []
    for role, choice in given.items():
        try:
            with TemporaryDirectory() as scratch:
                path = _set_up(role, choice, Path(scratch))
        except InputError as error:
            failures.append(str(error))
            continue
        paths += [path] if path else []
        lines.append(_described(role, path))
    if failures:
        raise InputError(in_lines(failures + lines))
    return Result(files=paths, summary=in_lines(lines))


def _set_up(role: Role, choice: str | Path | None, scratch: Path) -> Path | None:
    if choice == "none":
        forget(role)
        return None
    if choice:
        return _keep(role, located(choice), str(choice), _OWN_TERMS, scratch)
    published, record = PUBLISHED[role], None
    try:
        record = kept(role)
        if path := installed(role):
            return path
    except InputError:
        if record and record.source != published.page:  # the user's own is not replaced unasked
            raise
    try:
        file = download_checked(published.repository, published.file, published.sha256, scratch)
    except InputError as error:
        raise InputError(
            f"{error} Try again, or get it from {published.page} on another machine and run "
            f"`ganloom faces setup {FLAGS[role]} {published.file}`."
        ) from None
    return _keep(role, file, published.page, f"{published.licence}; see {published.name}'s page", scratch)


def _keep(role: Role, path: Path, source: str, licence: str, scratch: Path) -> Path:
    """Only what can be used is kept."""
    if role == "encoder":
        read_encoder(path)
        if path.is_dir():
            read_model(path).without_training().write(path := scratch / "model.safetensors")
    else:
        Detector(path)
        if path.is_dir():
            if files := [path / name for name in _MTCNN_FILES if (path / name).is_file()]:
                return install(role, path, files, source, licence)
            path = _detector_among(path)
    return install(role, path, [path], source, licence)


def _detector_among(folder: Path) -> Path:
    for file in onnx_files_in(folder):
        with suppress(InputError):
            Detector(file)
            return file
    raise InputError(f"{folder} holds no detector to keep. Give the detector's own file as --detector.")


def _described(role: Role, path: Path | None) -> str:
    title, record = "Detector" if role == "detector" else "Identity encoder", kept(role)
    if record is None:
        return f"{title}: none"
    hashes = (f"  SHA-256 of {Path(name).name}: {value}" for name, value in record.sha256.items())
    return in_lines(
        [f"{title}: {path}", f"  From: {record.source}", f"  Licence: {record.licence}.", *hashes]
    )
