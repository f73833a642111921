import cmath
import math
import shutil

import onnx
import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.faces.detecting.detector import Detector, Face, has_detector
from ganloom.faces.detecting.second_look import levelled, tilt_of
from ganloom.faces.detecting.tracking import Tracker
from ganloom.media.pictures import read_picture
from ganloom.recipes.vec2face.attributes import yaw_goal
from tests.faces.detecting.detector_graphs import BOX, Graph, draw_markers, write_scrfd, write_yunet
from tests.support import mtcnn_folder, shared


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detectors")
    return {"yunet": write_yunet(folder / "a.onnx", (384, 512)), "scrfd": write_scrfd(folder / "b.bin")}


@pytest.fixture(params=["yunet", "scrfd"])
def file(request, files):
    return files[request.param]


def assert_found(faces, wanted, tolerance):
    assert len(faces) == len(wanted)
    for face, landmarks in zip(faces, wanted, strict=True):
        torch.testing.assert_close(face.landmarks, landmarks, atol=tolerance, rtol=0)


def test_onnx_detectors_are_known_by_content(files):
    assert [Detector(file).name for file in files.values()] == [*files]


def test_faces_of_every_size_are_found_largest_first(file, capfd):
    picture, wanted = draw_markers(700, 1000, (500 + 350j, 180), (100 + 500j, 60 + 10j), (90 + 80j, 24))
    faces = Detector(file).find(picture)
    assert_found(faces, wanted, 3)
    assert [face.size for face in faces] == pytest.approx([BOX * 180, BOX * 61, BOX * 24], rel=0.03)
    assert faces[0].box.view(2, 2).mean(0).tolist() == pytest.approx([590, 350], abs=2)
    assert not capfd.readouterr().err


def test_the_smallest_face_can_be_lowered_and_raised(files):
    file = files["yunet"]
    picture, wanted = draw_markers(380, 1300, (200 + 250j, 60), (506 + 300j, 8), (1250 + 40j, 8))
    assert_found(Detector(file, 40).find(picture), wanted[:1], 3)
    faces = Detector(file, 16).find(picture)  # in tiles, one of whose borders runs through the second
    assert_found(sorted(faces, key=lambda face: face.box[0]), wanted, 1)
    assert not Detector(file, 200).find(picture)


@pytest.mark.parametrize(("kind", "step"), [("yunet", 40j), ("scrfd", -40), ("scrfd", -30 - 30j)])
def test_turned_markers_are_found(files, kind, step):
    picture, wanted = draw_markers(200, 300, (170 + 90j, step))
    assert_found(Detector(files[kind]).find(picture), wanted, 1.5)


def test_a_find_with_nothing_under_it_does_not_derail_the_second_look(files, monkeypatch):
    detector, (picture, (points,)) = Detector(files["scrfd"]), draw_markers(90, 90, (30 + 40j, 30))
    box = torch.tensor([5.0, 5, 85, 85])
    monkeypatch.setattr(
        detector.finder, "detect", lambda *_: [Face(box, points, 0.6), Face(box, 0 * points, 1)]
    )
    assert all(face.score < 1 for face in detector.find(torch.full_like(picture, -1)))


def test_landmarks_in_more_crops_than_fit_one_run(file):
    drawn = [draw_markers(64, 64, (complex(18 + n / 4, 30), 20)) for n in range(27)]
    found = Detector(file).landmarks_in_crops(torch.stack([picture for picture, _ in drawn]))
    torch.testing.assert_close(found * 64, torch.stack([points for _, (points,) in drawn]), atol=1, rtol=0)


def test_the_flag_comes_before_the_variable_and_that_before_the_set_up(files, tmp_path, monkeypatch):
    monkeypatch.setattr("ganloom.faces.detecting.detector.installed", lambda role: None)
    assert not has_detector()
    for path in (None, tmp_path, tmp_path / "absent.onnx"):
        with pytest.raises(InputError, match="Run `ganloom faces setup`"):
            Detector(path)
    monkeypatch.setattr("ganloom.faces.detecting.detector.installed", {"detector": files["yunet"]}.get)
    assert has_detector()
    assert Detector(None).name == "yunet"
    monkeypatch.setenv("GANLOOM_DETECTOR", str(files["scrfd"]))
    assert [Detector(path).name for path in (None, files["yunet"])] == ["scrfd", "yunet"]


def write_other(path, inputs, output):
    op = Graph()
    return op.save(path, inputs, {op("Reshape", next(iter(inputs)), [1, *output[1:]]): output})


def write_with_external_weights(path):
    model = onnx.load(write_scrfd(path))
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=100)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: write_other(path, {"x": ["n", 3, "h", "w"]}, [1, 512]), "an identity encoder"),
        (lambda path: write_other(path, {"x": [1, 3, 8, 8], "y": [1, 512]}, [1, 3, 8, 8]), "inswapper"),
        (lambda path: write_other(path, {"x": [1, 3, 8, 8]}, [1, 192]), "neither YuNet nor SCRFD"),
        (lambda path: write_scrfd(path, (1, 4)), "without landmarks"),
        (lambda path: path.write_bytes(write_yunet(path).read_bytes()[:900]), "cut short or damaged"),
        (write_with_external_weights, "keeps weights in other files"),
        (lambda path: torch.save({}, path), "PyTorch weights"),
        (lambda path: path.write_bytes(b"\x01\x01\x01\x0dloss_metric_2"), "dlib's identity encoder"),
    ],
)
def test_another_file_is_named_for_what_it_is(files, tmp_path, write, cause):
    write(tmp_path / "other.onnx")
    for path in (tmp_path / "other.onnx", tmp_path):
        with pytest.raises(InputError, match=rf"other\.onnx .*{cause}.*ganloom faces setup"):
            Detector(path)
    shutil.copy(files["scrfd"], tmp_path / "z.onnx")
    assert Detector(tmp_path).name == "scrfd"


def test_optimising_a_yaw_asks_for_mtcnn(files):
    with pytest.raises(InputError, match=r"--yaw needs gradients.*a\.onnx.*MTCNN"):
        yaw_goal(Detector(files["yunet"]), 20)


@pytest.mark.parametrize(("number", "angle"), [(1, 90), (3, 180), (4, 240)])
def test_turned_portraits_are_aligned_upright(tmp_path, number, angle):
    photo = Image.open(shared(f"data/portraits/portrait{number}.jpg"))
    for turn in (0, angle):
        ganloom.save(read_picture(photo.rotate(turn, expand=True)), tmp_path / "in" / f"{turn}.jpg")
    options = {"detector": mtcnn_folder(), "size": 16, "all_faces": True}
    written = ganloom.align_faces(tmp_path / "in", tmp_path / "out", **options)["written"]
    upright, righted = map(read_picture, written)
    assert (righted - upright).abs().mean() < 0.15


@pytest.mark.parametrize("tilt", [-25, 0, 12])
def test_a_tilt_that_the_detector_understates_is_recovered(files, monkeypatch, tilt):
    def understated(points):
        centred = (points := torch.view_as_complex(points)) - points.mean(-1, keepdim=True)
        angles = (points[..., 1:2] - points[..., :1]).angle()
        return torch.view_as_real(points + centred * ((-0.65j * angles).exp() - 1))

    finder = Detector(files["scrfd"]).finder
    look = finder.look
    monkeypatch.setattr(finder, "look", lambda crops: ((seen := look(crops))[0], understated(seen[1])))
    picture, (points,) = draw_markers(200, 200, (70 + 90j, cmath.rect(50, math.radians(tilt))))
    found = Face(torch.tensor([30.0, 30, 160, 160]), understated(points), 1)
    assert tilt_of(levelled(finder, picture, [found])[0]) == pytest.approx(tilt, abs=1)


@pytest.mark.slow
@pytest.mark.parametrize("number", [2, 3])
def test_the_real_yunet_follows_a_portrait_as_it_turns(number):
    detector = Detector(shared("data/detectors/face_detection_yunet_2023mar.onnx"))
    photo = Image.open(shared(f"data/portraits/portrait{number}.jpg"))
    own_tilts = [
        tilt_of(detector.find(read_picture(photo.rotate(turn, Image.BICUBIC, expand=True)))[0]) + turn
        for turn in (-20, 0, 25, 30)
    ]
    assert max(own_tilts) - min(own_tilts) < 3


def test_an_upright_face_is_searched_for_once(monkeypatch):
    detector, searches = Detector(mtcnn_folder()), []
    detect = detector.finder.detect
    monkeypatch.setattr(detector.finder, "detect", lambda *given: searches.append(1) or detect(*given))
    assert len(detector.find(read_picture(shared("data/portraits/portrait2.jpg")))) == len(searches) == 1


@pytest.mark.parametrize("speed", [0, 0.5])
def test_tracked_landmarks_neither_jitter_nor_trail(speed):
    tracker, box, places = (
        Tracker(),
        torch.tensor([0.0, 0, 170, 170]),
        speed * torch.arange(60.0)[:, None, None],
    )
    found = places + 0.3 * torch.randn(60, 5, 2, generator=torch.Generator().manual_seed(0))
    faces = [tracker.update([Face(box, points, 1)], n / 25)[0] for n, points in enumerate(found)]
    errors = (torch.stack([face.landmarks for face in faces]) - places)[25:]
    assert errors.abs().mean() < 0.15
    assert errors.diff(dim=0).abs().mean() < (found - places).diff(dim=0).abs().mean() / 4
