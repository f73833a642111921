import io
import re

import pytest
from PIL import Image

import ganloom
from tests.support import TOY, metrics


def test_the_page_is_offline_and_shows_previews_curves_and_settings(tiny_run):
    page = (tiny_run / "report.html").read_text()
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert set(re.findall(r'data-step="(\d+)"', page)) == {"6", "9", "12"}
    assert all(text in page for text in ("Finished", "<polyline", "critic/penalty", "optim.lr", "diversity"))
    assert "refresh" not in page


def test_the_page_is_current_during_the_run_and_keeps_text_as_text(photo, tmp_path):
    run, pages = tmp_path / "<b>{{ 7 * 7 }}", {}

    class Look(ganloom.Callback):
        def on_step(self, now):
            pages[now.step] = (run / "report.html").read_text()

    ganloom.train(TOY, photo, run, preset="tiny", steps=12, log={"preview_every": 2}, callbacks=[Look()])
    assert all(
        text in pages[5] for text in ("Training · step 4", "refresh", "<video", "&lt;b&gt;{{ 7 * 7 }}")
    )


def test_tensorboard_gets_scalars_pictures_and_video(photo, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    ganloom.train(TOY, photo, tmp_path, preset="tiny", steps=4, log={"tensorboard": True})
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    expected = [row["critic/adversarial"] for row in metrics(tmp_path)]
    assert [event.value for event in logged.Scalars("critic/adversarial")] == pytest.approx(expected)
    frames = {
        tag: Image.open(io.BytesIO(logged.Images(tag)[-1].encoded_image_string)).n_frames
        for tag in ("samples", "clip")
    }
    assert frames == {"samples": 1, "clip": 4}


def test_wandb_logs_offline(photo, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    ganloom.train(TOY, photo, tmp_path / "run", preset="tiny", steps=4, log={"wandb": "offline"})
    wandb.teardown()
    (offline,) = (tmp_path / "run" / "wandb").glob("offline-run-*")
    assert b"critic/adversarial" in next(offline.glob("*.wandb")).read_bytes()
    assert {path.suffix for path in offline.rglob("*")} >= {".png", ".mp4"}
