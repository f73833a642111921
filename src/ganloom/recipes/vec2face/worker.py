"""Another process that writes its share of a data set: FOLDER MODEL DEVICE RANK PROCESSES."""

import json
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
    out, file, device, rank, processes = sys.argv[1:]
    folder = DatasetFolder(Path(out))
    model = build_model(Vec2Face, read_model(Path(file)), Path(file)).to(device)
    request = DatasetOptions(**json.loads(folder.order.read_bytes())["request"])
    write_share(folder, IdentitySampler(model, request), int(rank), int(processes))
