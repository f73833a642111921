import cmath
import shutil

import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.cli import main
from ganloom.faces.data.templates import template_points
from ganloom.faces.detecting.alignment import Placement, yaw_of
from ganloom.faces.detecting.detector import Detector, Face
from ganloom.faces.detecting.tracking import Tracker
from ganloom.media.pictures import read_picture
from tests.support import mtcnn_folder, shared


def placed(factor, origin, template="arcface", view=0):
    return Placement(torch.view_as_real(template_points(template)[view] * factor + origin), template)


@pytest.mark.parametrize(("template", "view"), [("arcface", 0), ("ffhq", 0), ("views", 0), ("views", 3)])
def test_the_similarity_is_recovered(template, view):
    place = placed(cmath.rect(90, 0.4), 30 + 10j, template, view)
    assert (place.factor, place.origin) == pytest.approx((cmath.rect(90, 0.4), 30 + 10j), abs=1e-3)


def test_a_crop_is_the_photo_at_that_place_and_black_beyond():
    photo = torch.rand(3, 40, 40, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(placed(16, 4 + 8j).crop(photo, 16), photo[:, 8:24, 4:20], atol=1e-4, rtol=0)
    assert (placed(16, -8 + 0j).crop(photo, 16)[..., :7] == -1).all()


def test_yaw_follows_the_templates_turns():
    yaws = yaw_of(torch.view_as_real(template_points("views")))
    assert (yaws.diff() > 15).all()
    assert yaws[2].abs() < 1


def test_tracking_steadies_jitter_follows_moves_and_keeps_the_main_face():
    rng, tracker, box = torch.Generator().manual_seed(0), Tracker(), torch.tensor([0.0, 0, 100, 100])
    still = [tracker.update([Face(box, torch.randn(5, 2, generator=rng), 1)], n / 25)[0] for n in range(60)]
    assert torch.stack([face.landmarks for face in still[10:]]).std() < 0.5
    newcomer, moved = (Face(box, torch.full((5, 2), place), 1) for place in (300.0, 20.0))
    assert [face.landmarks[0, 0] for face in tracker.update([newcomer, moved], 2.4)] == [20, 300]


@pytest.mark.parametrize(
    ("scenes", "chosen"),
    [
        (["Ab", "b", "Ab"], "A-A"),  # missed for a frame
        (["Ab", *["b"] * 5], "A--bbb"),  # gone for good
        (["Ab", "c", "c"], "Acc"),  # a cut
        (["cb", *["db"] * 4], "cdddd"),  # a jump
        (["b", "Ab", "Ab"], "bAA"),  # a much larger one comes in
        (["b", "cb", "cb"], "bbb"),
    ],
)
def test_a_bystander_does_not_take_over_from_the_main_face(scenes, chosen):
    def face(name):
        side = 300.0 if name.isupper() else 60.0
        return Face(torch.tensor([0, 0, side, side]), torch.full((5, 2), 1000.0 * ord(name)), 1)

    tracker = Tracker(only_main=True)
    followed = [tracker.update([*map(face, scene)], 0.4 * n) for n, scene in enumerate(scenes)]
    assert (
        "".join(chr(int(faces[0].landmarks[0, 0] / 1000)) if faces else "-" for faces in followed) == chosen
    )


def test_aligned_faces_have_their_landmarks_on_the_template(tmp_path):
    detector = Detector(mtcnn_folder())
    result = ganloom.align_faces(shared("data/portraits"), tmp_path, detector=mtcnn_folder())
    assert [path.name for path in result["written"]] == [f"portrait{n}.png" for n in range(1, 5)]
    points = detector.landmarks_in_crops(torch.stack([read_picture(path) for path in result["written"]]))
    assert (torch.view_as_complex(points.contiguous()) - template_points("arcface")).abs().mean() < 0.03


def test_align_mirrors_folders_and_names_photos_without_a_face(tmp_path, capsys, monkeypatch):
    (tmp_path / "in" / "a").mkdir(parents=True)
    both = Image.new("RGB", (576, 384))
    for n in (0, 1):
        both.paste(Image.open(shared(f"data/portraits/portrait{n + 1}.jpg")), (288 * n, 0))
    both.save(tmp_path / "in" / "a" / "both.jpg")
    Image.new("RGB", (90, 9), "blue").save(tmp_path / "in" / "sky.png")
    command = ["faces", "align", str(tmp_path / "in"), "--out", str(tmp_path / "out"), "--all-faces"]
    monkeypatch.setenv("GANLOOM_DETECTOR", str(mtcnn_folder()))
    assert main([*command, "--strict"]) == 2
    assert not (tmp_path / "out").exists()
    assert main(command) == 0
    assert "Skipped sky.png: no face was found" in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "out" / "a").iterdir()) == [
        "both-0000.png",
        "both-0001.png",
    ]


@pytest.mark.parametrize(("used", "other"), [("arcface", "ffhq"), ("ffhq", "arcface")])
def test_crops_remember_their_template_even_in_a_zip(tmp_path, used, other):
    ganloom.align_faces(shared("data/portraits"), tmp_path / "crops", detector=mtcnn_folder(), template=used)
    packed = shutil.make_archive(tmp_path / "crops", "zip", tmp_path / "crops")
    assert ganloom.check("arcface", packed, faces={"template": used})["summary"].startswith("4 people")
    with pytest.raises(InputError, match=f"--faces.template {used}"):
        ganloom.check("arcface", packed, faces={"template": other})


def test_a_missing_detector_says_what_to_give(tmp_path):
    for folder in (None, tmp_path):
        with pytest.raises(InputError, match=r"pnet\.pt.*--detector"):
            Detector(folder)
