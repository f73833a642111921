"""Writing a data set: a folder for each invented person, whole or not at all, and then the manifest."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ganloom.backend.devices import choose_device
from ganloom.backend.threads import num_threads
from ganloom.base.errors import InputError, RunFailed
from ganloom.base.files import exclusively, replacing, require_empty, write_atomically
from ganloom.base.progress import current_sink
from ganloom.base.version import FORMAT_VERSION
from ganloom.base.warnings import warn
from ganloom.engine.distributed import child_processes
from ganloom.faces.data.people import MANIFEST_FILE, PEOPLE_FILE
from ganloom.media.marking import source_type
from ganloom.media.pictures import encode_picture
from ganloom.recipes.vec2face.attributes import FaceAttribute
from ganloom.recipes.vec2face.identities import separated_identities
from ganloom.recipes.vec2face.options import DatasetOptions
from ganloom.recipes.vec2face.rendering import Renderer
from ganloom.recipes.vec2face.sampler import IdentitySampler
from ganloom.recipes.vec2face.spreading import spread
from ganloom.storage.archive import Archive, require_known_format
from ganloom.weights.state_dicts import checksum_of

WORKER_MODULE = "ganloom.recipes.vec2face.worker"
DEFAULTS = {name: field.default for name, field in DatasetOptions.model_fields.items()}


class DatasetFolder:
    """Until the manifest is written, a hidden folder holds the request and each finished person's record."""

    def __init__(self, path: Path) -> None:
        self.path, self.manifest, self.work = path, path / MANIFEST_FILE, path / ".unfinished"
        self.people = path / PEOPLE_FILE
        self.order, self.identities = self.work / "order.json", self.work / "identities.safetensors"

    def person(self, number: int) -> Path:
        return self.path / f"{number:06d}"

    def record(self, number: int) -> Path:
        return self.work / f"{number:06d}.json"

    def require_same(self, order: dict[str, Any]) -> None:
        """Nothing may be here but the output of this very order."""
        stored = next(filter(Path.exists, (self.manifest, self.order)), None)
        if stored is None:
            return require_empty(self.path)
        try:
            before = json.loads(stored.read_bytes())
            require_known_format(before["format_version"], stored)
            was, now = (
                {"model": o["model"], "attributes": o["attributes"], **o["request"]} for o in (before, order)
            )
        except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError):
            raise InputError(f"{stored} is not ganloom's. Choose a new or empty folder for --out.") from None
        for name in (name for name in now if was.get(name, DEFAULTS.get(name)) != now[name]):
            raise InputError(
                f"{self.path} holds a data set made with {name} {was.get(name)}, not {now[name]}. "
                "Repeat that command to finish it, or choose another --out."
            )
        return None


def write_dataset(
    model: Renderer,
    out: Path,
    request: DatasetOptions,
    real: Tensor,
    attributes: Sequence[FaceAttribute] = (),
    processes: int = 1,
) -> dict[str, Any]:
    """`real` are the vectors of the people to keep away from."""
    unset = (name for name in ("separation", "match") if getattr(request, name) is None)
    request = request.model_copy(update={name: round(float(getattr(model.space, name)), 4) for name in unset})
    if attributes and processes > 1:
        raise InputError("Attributes of your own cannot pass to other processes. Use processes=1.")
    devices = [choose_device(str(model.device), rank) for rank in range(processes)]
    folder, sampler = DatasetFolder(out), IdentitySampler(model, request, real, attributes)
    order = {
        "format_version": FORMAT_VERSION,
        "digital_source_type": source_type(),
        "model": f"{checksum_of(model):08x}",
        "request": request.model_dump(mode="json", exclude={"detector", "run"}),  # which are paths
        "real_people_checked": len(real),
        "attributes": [[goal.name, goal.target, goal.tolerance] for goal in attributes],
    }
    folder.require_same(order)
    is_new = not folder.manifest.exists() and not folder.identities.exists()
    identities = (
        _identities(model, request, real) if is_new else None
    )  # before any file, since they may not fit
    with exclusively(out):
        folder.require_same(order)
        if not folder.manifest.exists():
            write_atomically(folder.order, json.dumps(order).encode())
            if identities is not None:
                write_atomically(folder.identities, safetensors.torch.save({"identities": identities}))
            with _workers(sampler, real, folder, devices):
                write_share(folder, sampler, 0, processes)
            _write_manifest(folder, order, request)
        shutil.rmtree(folder.work, ignore_errors=True)
    manifest = json.loads(folder.manifest.read_bytes())
    _warn_of_shortfalls(manifest, request)
    return manifest


def _identities(model: Renderer, request: DatasetOptions, real: Tensor) -> Tensor:
    assert request.separation is not None
    identities = separated_identities(model.space, real, request.identities, request.separation, request.seed)
    if request.match is None or not len(real):
        return identities
    with num_threads(1):  # rounding depends on their number
        return spread(model, identities, real, request.match, request.separation, request.seed)


def write_share(folder: DatasetFolder, sampler: IdentitySampler, rank: int, processes: int) -> None:
    """Each process uses one thread, because rounding depends on their number."""
    identities, suffix = (
        safetensors.torch.load_file(folder.identities)["identities"],
        sampler.request.format,
    )
    numbers = [n for n in range(rank, len(identities), processes) if not folder.person(n).exists()]
    with num_threads(1):
        for number in (
            numbers if rank else current_sink().track(numbers, len(numbers), "inventing people", "folder")
        ):
            pictures, rejected = sampler.pictures(number, identities[number])
            partial, person = folder.work / f"{number:06d}", folder.person(number)
            partial.mkdir(exist_ok=True)
            files = []
            for index, picture in enumerate(pictures):
                name = f"{index:03d}.{suffix}"
                (partial / name).write_bytes(encode_picture(picture.face, f".{suffix}"))
                scores = {k: round(v, 4) for k, v in vars(picture).items() if isinstance(v, float)}
                files.append({"file": f"{person.name}/{name}", **scores, "missed": picture.missed})
            record = {"folder": person.name, "rejected": rejected, "pictures": files}
            write_atomically(folder.record(number), json.dumps(record).encode())
            partial.rename(person)


@contextmanager
def _workers(
    sampler: IdentitySampler, real: Tensor, folder: DatasetFolder, devices: list[torch.device]
) -> Iterator[None]:
    """Their job is private, so it stays out of the data set's folder, where a kill would leave it."""
    if len(devices) == 1:
        yield
        return
    with TemporaryDirectory() as temporary:
        file, model = Path(temporary) / "job.safetensors", Archive.of_model(sampler.model, "vec2face")
        Archive(model.config, {**model.tensors, "private.people": real}).write(file)
        job = (folder.path, file, sampler.request.model_dump_json())
        arguments = [(*job, device, rank, len(devices)) for rank, device in enumerate(devices)]
        with child_processes(WORKER_MODULE, arguments[1:], {}) as workers:
            yield
            if any(worker.wait() for worker in workers):
                raise RunFailed("A worker failed; its message is above. Repeat the command to continue.")


def _write_manifest(folder: DatasetFolder, order: dict[str, Any], request: DatasetOptions) -> None:
    """The list of people is streamed, since it can run to gigabytes."""
    totals = {"people": request.identities, "pictures": 0, "rejected": 0, "missing_a_goal": 0}
    with replacing(folder.people) as file:
        for number in range(request.identities):
            line = folder.record(number).read_bytes()
            file.write(line + b"\n")
            person = json.loads(line)
            totals["pictures"] += len(person["pictures"])
            totals["rejected"] += person["rejected"]
            totals["missing_a_goal"] += sum(bool(picture["missed"]) for picture in person["pictures"])
    write_atomically(folder.manifest, json.dumps(order | totals, indent=1).encode())


def _warn_of_shortfalls(manifest: dict[str, Any], request: DatasetOptions) -> None:
    if lacking := request.identities * request.per_identity - manifest["pictures"]:
        warn(
            f"{lacking:,} pictures are left out, because every try was too like a training person. "
            "Train for longer, or raise --tries or --match."
        )
    if missed := manifest["missing_a_goal"]:
        warn(
            f"Pictures that miss an attribute's target: {missed:,}. {PEOPLE_FILE} names them. "
            "Raise --tries, or ask for something nearer to the training photos."
        )
