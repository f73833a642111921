"""Another process that writes its share of a data set: FOLDER MODEL REQUEST DEVICE RANK PROCESSES."""

import sys
from pathlib import Path

from ganloom.engine.distributed import exit_with_parent
from ganloom.recipes.vec2face.dataset import DatasetFolder, write_share
from ganloom.recipes.vec2face.model import Vec2Face
from ganloom.recipes.vec2face.options import DatasetOptions
from ganloom.recipes.vec2face.sampler import IdentitySampler
from ganloom.storage.loading import build_model, read_model

if __name__ == "__main__":
    exit_with_parent()
    out, file, options, device, rank, processes = sys.argv[1:]
    archive, request = read_model(Path(file)), DatasetOptions.model_validate_json(options)
    model = build_model(Vec2Face, archive, Path(file)).to(device)
    sampler = IdentitySampler(model, request, archive.private_state["people"])
    write_share(DatasetFolder(Path(out)), sampler, int(rank), int(processes))
