"""The Python API from start to end: python examples/walkthrough.py PICTURES OUT [PRESET]"""

import sys
from pathlib import Path

import ganloom

pictures, out, preset = sys.argv[1], Path(sys.argv[2]), sys.argv[3] if len(sys.argv) > 3 else "cpu"

# See what training would find. Options are the command's flags, with sections as dicts.
print(ganloom.check("stylegan2", pictures, preset=preset)["summary"])

# Train a little, and then go on from where that ended. Use minutes=15 for a real result, and
# method="published" for the paper's losses instead of the default, blend.
ganloom.train("stylegan2", pictures, out / "run", preset=preset, steps=20, pictures={"mirror": True})
ganloom.resume(out / "run", steps=30)

# A model gives PIL images or tensors. `save` marks a file as generated.
model = ganloom.load(out / "run")
ganloom.save(model.sample(1, seed=7, truncation=0.8)[0], out / "sample.png")
ganloom.save(model.interpolate(stops=3, frames=24), out / "loop.gif", fps=12)
print(model.generate(4).shape)

# The same generator for programs without ganloom.
print(ganloom.export(model, out / "generator.pt2")["inputs"])
