"""Exploring, and the cases in which the page could mislead. All but the last share one studio."""

import json
import os
import shutil
import zipfile
from io import BytesIO
from shlex import split

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import ganloom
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
from tests.support import (
    ROOT,
    draw_face,
    draw_faces,
    draw_photo,
    draw_pictures,
    mtcnn_folder,
    run_here,
    shared,
)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs Debian's chromium")]
TINY = {"preset": "tiny", "device": "cpu"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    runs = tmp_path_factory.mktemp("cases") / "runs"
    for recipe in ("simswap", "mocogan-hd"):
        shutil.copytree(ROOT / "tests" / "fixtures" / "format-2" / recipe, runs / recipe)
    ganloom.train("stylegan2", draw_pictures(runs.parent, 12), runs / "stylegan2", steps=4, **TINY)
    ganloom.train("singan", draw_photo(runs.parent / "photo.png"), runs / "singan", steps=4, **TINY)
    return runs


@pytest.fixture(scope="module")
def url(runs):
    with studio_command(runs) as url:
        yield url


def open_tool(page, url, run, tool):
    page.goto(f"{url}?tab=make&run={run}")
    use(page, run, tool)


def shown_place(page, **parts):
    """Waits for the frame of that place."""
    page.wait_for_function(
        """parts => Object.entries(parts).every(([name, value]) => document.querySelector(".stage img")
            ?.dataset.shows?.includes(`"${name}":${JSON.stringify(value)}`))""",
        arg=parts,
    )


def test_the_picture_follows_the_sliders_and_favourites_become_a_film(page, url, runs, monkeypatch):
    asked = []
    page.on("request", lambda request: "component_server" in request.url and asked.append(request))
    page.goto(f"{url}?tab=explore&run=stylegan2")
    shown_place(page, seed=0)
    click(page, "Keep")
    expect(page.locator(".strip img")).to_have_count(1)
    asked.clear()
    page.get_by_label("direction 2").evaluate(
        "e => { while (e.value < 2) e.stepUp(), e.dispatchEvent(new Event('input', {bubbles: true})) }"
    )
    shown_place(page, directions=[0, 2, 0, 0, 0, 0, 0, 0])
    assert len(asked) <= 2  # of 40 positions
    click(page, "Keep")
    page.get_by_label("Move 0002.png earlier").click()
    expect(page.locator(".strip img").first).to_have_attribute("alt", "Favourite 0002.png")

    monkeypatch.chdir(runs.parent)
    assert run_here(*split(page.locator(".stage code").inner_text())[1:]) == 0
    (kept,) = runs.glob("made/stylegan2/favourites-*/0002.png")
    assert np.array_equal(Image.open("explored.png"), Image.open(kept))

    with_address(page).reload()
    page.get_by_alt_text("Favourite 0001.png").click()
    shown_place(page, directions=[0] * 8)
    click(page, "Make the film")
    expect(page.locator(".result code")).to_contain_text("0002.png --through")
    expect(page.locator(".result video")).to_have_js_property("duration", 6)

    ganloom.resume(runs / "stylegan2", steps=6)
    page.get_by_alt_text("Favourite 0002.png").click()
    shown_place(page, start="0002-6.png")
    click(page, "Shuffle")
    shown_place(page, start=None)

    choose(page, "run", "mocogan-hd")
    expect(page.locator(".stage code")).to_contain_text("stylegan2 edit runs/mocogan-hd")
    expect(page.locator(".strip img")).to_have_count(0)
    with_address(page).go_back()
    expect(page.locator(".strip img")).to_have_count(2)


def test_consent_holds_for_one_set_of_faces_and_a_swap_has_its_label(page, url, runs):
    earlier = set(runs.glob("made/simswap/*"))
    for number in (1, 2):
        draw_face(number).save(runs.parent / f"face-{number}.png")
    open_tool(page, url, "simswap", "swap")
    for name in ("source", "target"):
        field(page, name).fill("face-1.png")
    field(page, "aligned").check()
    field(page, "has agreed").check()
    field(page, "target").fill("face-2.png")
    expect(field(page, "has agreed")).not_to_be_checked()
    click(page, "Make")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    assert set(runs.glob("made/simswap/*")) == earlier
    field(page, "has agreed").check()
    expect(page.get_by_role("alert")).to_have_count(0)
    make(page, "--label-crops")
    assert Image.open(max(runs.glob("made/simswap/*/*.png"))).getpixel((-1, -1)) == (30, 30, 30)

    click(page, "Train", "tab")
    page.get_by_label("data").first.fill(str(draw_faces(runs.parent)))
    page.keyboard.press("Enter")
    expect(page.locator(".hint")).to_contain_text("simswap")
    choose(page, "recipe", "simswap")
    field(page, "has agreed").check()
    page.get_by_label("data").first.fill("pictures")
    expect(field(page, "has agreed")).not_to_be_checked()


def test_a_swap_in_a_photo_finds_its_face(page, url, runs):
    source, target, *_ = sorted(shared("data/portraits").iterdir())
    open_tool(page, url, "simswap", "swap")
    page.locator(".slot:visible").get_by_text("More").click()
    field(page, "aligned").uncheck()
    for name, path in (("source", source), ("target", target), ("detector", mtcnn_folder())):
        field(page, name).fill(str(path))
    field(page, "has agreed").check()
    expect(make(page, "--detector").locator("figcaption")).to_have_text(["before", "after"])
    result = np.asarray(Image.open(max(runs.glob("made/simswap/*/*.png"))))
    is_changed = (result != np.asarray(Image.open(target))).any(2)
    assert is_changed[192, 144] and is_changed[-1, -1] and not is_changed[0].any()


def test_strokes_belong_to_their_picture(page, url, runs):
    draw_photo(runs.parent / "other.png", seed=1)
    Image.new("L", (40, 32)).save(runs.parent / "mask.png")
    open_tool(page, url, "singan", "inpaint")
    expect(page.locator("canvas")).to_have_attribute("width", "40")
    page.locator("canvas").click()
    field(page, "mask").fill("mask.png")
    click(page, "Make")
    expect(page.get_by_role("alert")).to_contain_text("painted too")
    field(page, "mask").fill("")
    field(page, "picture").fill("other.png")
    click(page, "Make")
    expect(page.get_by_role("alert")).to_contain_text("Paint on the picture")
    with_address(page).reload()
    expect(field(page, "picture")).to_have_value("other.png")
    assert not list(runs.glob("uploads/*/mask.png"))


def test_exports_and_results_belong_to_one_run_and_step(page, url, runs, monkeypatch):
    run = shutil.copytree(runs / "singan", runs / "a" / "b" / "c" / "deep")
    (foreign := runs / "foreign" / "checkpoints").mkdir(parents=True)
    (foreign.parent / "config.toml").write_text("token = 'secret'")
    page.goto(f"{url}?tab=runs")
    expect(page.locator(".card", has_text="deep")).to_be_visible()
    expect(page.locator(".card", has_text="foreign")).to_have_count(0)
    assert page.request.get(f"{url}gradio_api/file={foreign.parent}/config.toml").status == 403

    page.locator(".card", has_text="deep").click()
    click(page, "Export PyTorch")
    expect(export := page.get_by_role("link", name="Download model.pt2")).to_be_visible()
    assert export.get_attribute("download").endswith("-step-4-model.pt2")
    ganloom.resume(run, steps=6)
    expect(export).to_have_count(0)

    click(page, "Make things")
    expect(field(page, "width")).to_be_visible()
    field(page, "count").fill("2")
    command = make(page, "--count 2").locator("code").inner_text()
    assert len(zipfile.ZipFile(BytesIO(download(page, "Download all"))).namelist()) == 2
    monkeypatch.chdir(runs.parent)
    assert run_here(*split(command)[1:]) == 0
    shutil.rmtree(run)
    ganloom.train("singan", "photo.png", run, steps=6, seed=1, **TINY)
    expect(page.get_by_text("Nothing made yet")).to_be_visible()


def test_training_uses_the_path_as_typed_and_things_are_made_meanwhile(page, url, runs):
    (single := runs.parent / "single").mkdir()
    page.goto(f"{url}?tab=train")
    (data := page.get_by_label("data").first).fill("single")
    data.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("holds no picture")
    draw_photo(single / "only.png")
    data.press("Enter")
    expect(data).to_have_value("single/only.png")
    page.get_by_label("size in pixels").fill("36")
    expect(page.locator(".found")).to_contain_text("trained at 36×")
    page.get_by_label("size in pixels").fill("8")
    page.get_by_text("Other settings").click()
    for name, value in (("preset", None), ("checkpoint_every", "5")):
        choose(page, "settings to change", name)
        (added := page.locator(".field").get_by_label(name.replace("_", " "))).focus()
        added.fill(value) if value else (added.blur(), choose(page, name, "tiny"))
    data.fill("pictures")
    click(page, "Train")
    try:
        expect(page.locator(".facts code")).to_contain_text("train stylegan2 pictures")
        click(page, "Make things")
        use(page, "pictures", "mix", "stylegan2")
        make(page, "mix runs/pictures")
        assert json.loads((runs / "pictures" / "status.json").read_text())["state"] == "training"
    finally:
        (runs / "pictures" / "stop").touch()


def test_changed_and_moved_data_get_their_remedies(page, url, runs):
    run, data = runs / "changing", shutil.copytree(runs.parent / "pictures", runs.parent / "before")
    ganloom.train("stylegan2", data, run, steps=4, **TINY)
    draw_photo(data.rename(runs.parent / "after") / "new.png", (24, 24), seed=99)
    page.goto(f"{url}?runs=changing")
    page.get_by_label("minutes more").fill("0.01")
    click(page, "Train longer")
    page.get_by_label("Where is the original now?").fill("after")
    click(page, "Continue with that")
    expect(page.get_by_role("alert")).to_contain_text("Added 1 file (new.png)")
    expect(page.get_by_role("alert")).not_to_contain_text("--")
    click(page, "Continue on the data as it is now")
    expect(page.locator(".facts")).to_contain_text("The data has changed")


def test_a_second_address_asks_for_the_password(page, runs):
    with studio_command(runs, "127.0.0.2", env=os.environ | {"GANLOOM_STUDIO_PASSWORD": "sésame"}) as url:
        page.goto(f"{url}?runs=singan")
        for password in ("sesame", "sésame"):
            page.get_by_label("Password").fill(password)
            click(page, "Sign in")
        assert download(page, "Download model") == (runs / "singan" / "model.safetensors").read_bytes()
        click(page, "Sign out")
        expect(page.get_by_label("Password")).to_be_visible()
        assert page.request.get(f"{url}config").status == 401
