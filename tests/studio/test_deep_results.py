"""Results that a browser cannot show get a view that it can."""

import numpy as np
import pytest
from PIL import Image

import ganloom
from ganloom.studio import results
from ganloom.studio.views import render
from ganloom.studio.workspace import Workspace, url_of


@pytest.mark.slow
def test_12_bit_samples_are_shown_from_black_to_white(tmp_path):
    Image.fromarray(np.arange(1024, dtype=np.uint16).reshape(32, 32) * 4).save(photo := tmp_path / "scan.png")
    ganloom.train("singan", photo, run := tmp_path / "run", preset="tiny", steps=4)
    workspace = Workspace(tmp_path)
    try:
        work = results.make(workspace, "run", "sample", [str(run), "--count", "1"])
        work.wait()
    finally:
        workspace.workers.close()
    made = results.read(work.folder)
    (sample,) = made.files()
    with Image.open(view := made.view_of(sample)) as image:
        assert np.ptp(np.asarray(image)) > 200
    assert workspace.may_serve(view)
    page = render("result", made)
    assert f'<img src="{url_of(view)}"' in page and f'href="{url_of(sample)}" download' in page
