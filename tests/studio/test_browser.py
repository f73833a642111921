"""The main paths, as a user clicks through them."""

import json
import os
import shutil

import pytest
from PIL import Image, ImageChops
from playwright.sync_api import expect

import ganloom
from ganloom.recipes import BUILT_IN
from tests.studio.browsing import (
    CHROMIUM,
    choose,
    click,
    download,
    field,
    make,
    studio_command,
    use,
    with_address,
)
from tests.support import EXAMPLE, ROOT, draw_pictures

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Debian's chromium")]

ODD = "${1}{{a}}<img src=x>"


def add_setting(page, name):
    choose(page, "settings to change", name)
    expect(added := page.locator(".field").get_by_label(name)).to_be_visible()
    added.focus()
    added.blur()
    return added


def test_a_dropped_folder_trains_outlives_the_studio_and_stops_and_resumes(page, tmp_path):
    pictures, run = draw_pictures(tmp_path), tmp_path / "runs" / "pictures"
    (pictures / f"{ODD}.png").write_text("no picture")
    try:
        with studio_command(run.parent) as url:
            page.goto(url)
            click(page, "Try the example photo")
            expect(page.locator(".found")).to_contain_text("1 colour picture")
            expect(page.get_by_label("recipe")).to_have_value("singan: new pictures from one photo")
            page.locator("input[webkitdirectory]").set_input_files(pictures)
            expect(page.locator("div.warning")).to_contain_text(f"{ODD}.png")
            expect(page.get_by_label("recipe")).to_have_value("stylegan2: a generator from a folder")

            page.get_by_text("Other settings").click()
            add_setting(page, "preset")
            choose(page, "preset", "tiny")
            add_setting(page, "method")
            choose(page, "method", "adversarial")
            page.get_by_label("minutes").first.fill("ten")
            click(page, "Train")
            beside = page.locator(".field", has=page.get_by_label("minutes"))
            expect(beside.get_by_role("alert")).to_contain_text("Option minutes cannot be 'ten'.")
            expect(page.get_by_label("minutes").first).to_have_value("ten")
            page.get_by_label("minutes").first.fill("10")
            click(page, "Train")
            expect(
                page.get_by_text("--minutes 10 --preset tiny --method adversarial --out runs/pictures")
            ).to_be_visible()
            expect(page.locator(".large")).to_contain_text(" left")
            expect(page.locator(".charts svg").first).to_be_visible()
            page.goto("about:blank")

        with studio_command(run.parent) as url:
            page.goto(url)
            page.locator(".card", has_text="training").click()
            click(page, "Stop")
            expect(page.locator(".state.stopped")).to_be_visible()
            stopped_at = json.loads((run / "status.json").read_text())["step"]
            next(run.parent.glob("uploads/**/0*.png")).unlink()
            with_address(page).reload()
            click(page, "Resume")
            expect(page.get_by_role("alert")).to_contain_text("is not the data")
            click(page, "Continue on the data as it is now")
            click(page, "Stop")
            expect(page.locator(".state.stopped")).to_be_visible()
            assert f"from step {stopped_at}." in (run / "log.txt").read_text()
            page.goto("about:blank")
    finally:
        if run.exists():
            (run / "stop").touch()


def test_runs_are_compared_downloaded_and_used(page, tiny_run, photo, tmp_path):
    runs, pictures = tmp_path / "runs", draw_pictures(tmp_path)
    shutil.copytree(tiny_run, runs / "photo")
    for recipe in BUILT_IN:
        shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / recipe, runs / "old" / recipe)
    ganloom.train(EXAMPLE, pictures, runs / ODD, preset="tiny", steps=2)
    with studio_command(runs) as url:
        page.goto(url)
        page.locator(".card", has_text=ODD).click()
        expect(page.get_by_text("the studio loads none from a file")).to_be_visible()
        click(page, "← All runs")
        page.locator(".card", has_text="photo").click()
        assert download(page, "Download model") == (tiny_run / "model.safetensors").read_bytes()
        assert download(page, "Download report") == (tiny_run / "report.html").read_bytes()
        page.get_by_label("compare with").select_option(label=ODD)
        expect(steps := page.get_by_role("row", name="steps 12 2").first).to_be_visible()
        with_address(page).reload()
        expect(steps).to_be_visible()
        page.get_by_label("compare with").select_option("")
        click(page, "Export PyTorch")
        assert download(page, "Download model.pt2").startswith(b"PK")

        click(page, "Make things")
        use(page, "photo", "inpaint", "singan")
        expect(canvas := page.locator("canvas")).to_have_attribute("width", "40")
        scale = canvas.bounding_box()["width"] / 40
        canvas.click(position={"x": 10 * scale, "y": 20 * scale})
        expect(make(page, "singan inpaint").locator("figcaption")).to_have_text(["before", "after"])
        (mask,), (result,) = runs.glob("uploads/*/mask.png"), runs.glob("made/photo/*-seed-0/inpaint.png")
        for picture in (Image.open(mask), ImageChops.difference(Image.open(result), Image.open(photo))):
            left, top, right, bottom = picture.getbbox()
            assert 7 <= left < right <= 13 and 17 <= top < bottom <= 23

        use(page, "old/stylegan2", "sample")
        field(page, "count").fill("2")
        make(page, "--seed 0")
        make(page, "--count 2 --seed 1", "Next seed").get_by_alt_text("sample-1-0001.png").click()
        expect(page.locator(".result:visible").first).to_contain_text(
            "0002-sample-seed-1/sample-1-0001.png --seed 3"
        )
        use(page, "old/stylegan2", "mix")
        make(page, "mix runs/old/stylegan2 --seed 0 --out")  # nothing is carried over
        use(page, "old/stylegan2", "sample")
        expect(field(page, "count")).to_have_value("2")
        field(page, "count").fill("9000")
        click(page, "Make")
        click(page, "Cancel")
        expect(page.get_by_role("alert")).to_have_text("Cancelled.")

        use(page, "old/mocogan-hd", "sample")
        field(page, "count").fill("1")
        expect(make(page, "sample runs/old/mocogan-hd").locator("video")).to_have_js_property("paused", False)
        use(page, "old/cmcgan", "to-sound")
        page.locator("input[multiple]").last.set_input_files(photo)
        expect(field(page, "inputs")).to_have_value("runs/uploads/0002/photo.png")
        expect(make(page, "cmcgan to-sound").locator("audio")).to_have_js_property("readyState", 4)

        page.set_viewport_size({"width": 380, "height": 800})
        for tab in ("Make", "Explore", "Runs", "Train"):
            click(page, tab, "tab")
            page.wait_for_function("document.documentElement.scrollWidth <= 380")
        page.goto("about:blank")


def test_a_plug_ins_tool_gets_a_form(page, tmp_path):
    (info := tmp_path / "mirrored-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mirrored\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ganloom.recipes]\nmirrored = ganloom_mirrored:RECIPE\n")
    path = os.pathsep.join(map(str, (tmp_path, ROOT / "examples" / "plugin")))
    with studio_command(tmp_path / "runs", env=os.environ | {"PYTHONPATH": path}) as url:
        page.goto(url)
        page.get_by_label("data").first.fill(str(draw_pictures(tmp_path)))
        page.keyboard.press("Enter")
        choose(page, "recipe", "mirrored")
        page.get_by_text("Other settings").click()
        page.get_by_label("minutes").first.fill("")
        add_setting(page, "seed").fill("77")
        add_setting(page, "steps").fill("2")
        page.locator(".token", has_text="seed").locator(".token-remove").click()
        expect(page.locator(".field").get_by_label("seed")).to_have_count(0)
        add_setting(page, "preset")
        choose(page, "preset", "tiny")
        click(page, "Train")
        expect(page.locator(".state.finished")).to_be_visible()
        expect(page.locator(".facts code")).to_contain_text("pictures --steps 2 --preset tiny --out")
        click(page, "Make things")
        use(page, "pictures", "strip", "mirrored")
        field(page, "length").fill("3")
        expect(make(page, "mirrored strip").locator("img")).to_have_js_property("naturalWidth", 48)
        page.goto("about:blank")
