import tempfile
import zipfile

import pytest
from PIL import Image

import ganloom
from ganloom import InputError
from tests.support import run_here, write_video


@pytest.fixture(scope="module")
def runs(faces, face_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for recipe in ("simswap", "vec2face"):
        ganloom.train(recipe, faces, folder / recipe, preset="tiny", steps=4, identity_encoder=face_encoder)
    return folder


@pytest.fixture
def face(faces):
    return min(faces.glob("*/*.*"))


@pytest.fixture(autouse=True)
def _own_temporary_folder(runs, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield
    assert not [*(tmp_path / "temporary").glob("ganloom*")]


def pack(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_swap_takes_a_zip_of_photos_and_videos(runs, face, tmp_path):
    write_video(tmp_path / "clip.mp4", [Image.open(face)] * 2)
    members = {
        "a/é.png": face.read_bytes(),
        "clip.mp4": (tmp_path / "clip.mp4").read_bytes(),
        "__MACOSX/a": "",
    }
    flags = ("--source", face, "--aligned", "--out", tmp_path / "out")
    assert (
        run_here("simswap", "swap", runs / "simswap", "--target", pack(tmp_path / "in", members), *flags) == 0
    )
    assert files_in(tmp_path / "out") == ["a/é.png", "clip.mp4"]


def test_bad_members_are_named_in_their_zip_and_written_nowhere(runs, face, tmp_path, capsys):
    bad = ["../up.png", "..\\..\\up.png", f"{tmp_path}/absolute.png", "good.png/under.png", "n" * 300]
    members = dict.fromkeys(["good.png", *bad], face.read_bytes()) | {
        "notes.txt": "no",
        "cut.png": "checksum",
    }
    packed = pack(tmp_path / "in.zip", members)
    packed.write_bytes(packed.read_bytes().replace(b"checksum", b"CHECKSUM"))
    command = ("vec2face", "render", runs / "vec2face", packed, "--out", tmp_path / "out")
    assert run_here(*command, "--strict") == 2
    assert files_in(tmp_path) == ["in.zip"]
    assert run_here(*command) == 0
    assert files_in(tmp_path) == ["in.zip", "out/good.png"]
    said = capsys.readouterr().err
    assert said.count("Skipped") == len(members) - 1
    assert str(packed / "notes.txt") in said
    assert str(tmp_path / "temporary") not in said


def test_a_useless_zip_is_refused_by_its_own_name(runs, face, tmp_path):
    cut = tmp_path / "cut.zip"
    cut.write_bytes(pack(cut, {"a.png": face.read_bytes()}).read_bytes()[:-30])
    for path, cause in ((pack(tmp_path / "empty.zip", {}), "holds no file"), (cut, "whole zip")):
        with pytest.raises(InputError, match=f"{path.name} .*{cause}"):
            ganloom.run_tool("vec2face render", runs / "vec2face", inputs=path, out=tmp_path / "out")
