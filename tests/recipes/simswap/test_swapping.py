import re
from functools import partial

import av
import numpy as np
import pytest
import torch
from PIL import Image

import ganloom
from ganloom import InputError
from ganloom.cli import main
from ganloom.faces.data.templates import template_points
from ganloom.faces.detecting.detector import Face
from ganloom.media.editing import edited_video
from ganloom.media.marking import source_type
from ganloom.media.sounds import inspect_sound
from ganloom.nets.faces.resnets import IResNet
from ganloom.recipes.arcface import judging
from ganloom.recipes.simswap import swapping
from ganloom.recipes.simswap.networks import Generator
from ganloom.recipes.simswap.settings import Networks
from tests.support import draw_face, mtcnn_folder, shared, tone, write_sound, write_video


@pytest.fixture(scope="module")
def run(faces, face_encoder, tmp_path_factory):
    out = tmp_path_factory.mktemp("simswap")
    ganloom.train(
        "simswap", faces, out, preset="tiny", steps=4, identity_encoder=face_encoder, own_encoder=False
    )
    return out


class SlotDetector(torch.nn.Module):
    """Finds a face in each 48 px square of a row that is not black."""

    def __init__(self, folder, smallest):
        super().__init__()

    def find(self, photo):
        points = torch.view_as_real(template_points("arcface")[0]) * 48
        return [
            Face(torch.tensor([x, 0.0, x + 48, 48]), points + torch.tensor([x, 0]), 1)
            for x in range(0, photo.shape[2] - 47, 48)
            if photo[:, :40, x : x + 40].mean() > -0.8
        ]


@pytest.fixture
def _slots(monkeypatch):
    monkeypatch.setattr(swapping, "Detector", SlotDetector)


def row(*people):
    image = Image.new("RGB", (48 * len(people), 64))
    for slot, person in enumerate(people):
        if person is not None:
            image.paste(draw_face(person, turn=1, side=48), (48 * slot, 0))
    return image


def changed_slots(before, after):
    return (np.asarray(before) != np.asarray(after)).reshape(64, -1, 48 * 3).any((0, 2)).tolist()


@pytest.mark.usefixtures("_slots")
def test_a_pasted_face_takes_the_photos_light(run):
    dim = Image.fromarray((np.asarray(row(1)) * [0.6, 0.45, 0.3]).astype(np.uint8))
    result = ganloom.load(run).swap(row(2), dim, visible_label=False)
    before, after = (np.asarray(photo)[12:42, 12:36].mean((0, 1)) for photo in (dim, result))
    assert result != dim
    assert after == pytest.approx(before, abs=6)


@pytest.mark.usefixtures("_slots")
def test_the_main_face_all_faces_or_chosen_people_change_and_nothing_else(run):
    model, photo, source = ganloom.load(run), row(0, 3, 1), row(2)
    assert changed_slots(photo, model.swap(source, photo, visible_label=False)) == [True, False, False]
    assert changed_slots(photo, model.swap(source, photo, visible_label=False, all_faces=True)) == [True] * 3
    assert changed_slots(
        photo, model.swap(source, photo, visible_label=False, person=row(3), match=0.95)
    ) == [
        False,
        True,
        False,
    ]
    both = model.swap([row(2), row(5)], photo, visible_label=False, person=[row(1), row(0)], match=0.95)
    assert changed_slots(model.swap(row(5), photo, visible_label=False), both) == [False, False, True]
    assert changed_slots(model.swap(source, photo, visible_label=False), model.swap(source, photo))[-1]


@pytest.mark.usefixtures("_slots")
@pytest.mark.parametrize(("name", "codec"), [("in.mp4", "aac"), ("in.mkv", "flac")])
def test_a_video_keeps_its_sound_rate_and_faceless_frames(run, tmp_path, name, codec):
    frames = [row(0, None)] * 4 + [row(None, None)] * 6
    write_sound(tmp_path / name, tone(440, 1.0, 16_000), 16_000, codec, frames=frames)
    ganloom.load(run).swap_video(row(2), tmp_path / name, tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        assert container.metadata["comment"] == source_type(edited=True)
        assert container.streams.video[0].average_rate == pytest.approx(10, rel=0.02)
        found = [frame.to_ndarray(format="rgb24").astype(int) for frame in container.decode(video=0)]
    assert [np.abs(a - np.asarray(b)).mean() > 3 for a, b in zip(found, frames, strict=True)] == [
        True
    ] * 4 + [False] * 6
    with (tmp_path / "out.mp4").open("rb") as file:
        assert inspect_sound(file)[1] == pytest.approx(1, abs=0.1)


@pytest.mark.usefixtures("_slots")
def test_a_person_is_swapped_once_however_loose_the_match(run):
    photo = row(0, 3, 1)
    result = ganloom.load(run).swap(row(2), photo, visible_label=False, person=row(3), match=-1)
    assert changed_slots(photo, result) == [False, True, False]


@pytest.mark.parametrize(("matrix", "primaries", "transfer"), [(1, 1, 1), (9, 9, 18), (2, 2, 2)])
def test_a_rewritten_video_keeps_its_colours(tmp_path, matrix, primaries, transfer):
    """For HD, for a phone's HDR, and without tags."""
    with av.open(tmp_path / "in.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=32, height=32)
        tags = stream.codec_context
        tags.colorspace, tags.color_primaries, tags.color_trc = matrix, primaries, transfer
        planes = np.repeat(np.array([145] * 4 + [90, 80], np.uint8), 256).reshape(48, 32)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")), *stream.encode()])
    with edited_video(tmp_path / "in.mp4", tmp_path / "out.mp4") as video:
        for picture, _ in video.frames():
            video.write(picture)

    def shown(name):
        with av.open(tmp_path / name) as container:
            frame, tags = next(container.decode(video=0)), container.streams.video[0].codec_context
            y, u, v = (bytes(plane)[0] for plane in frame.planes)
            red, blue = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}.get(tags.colorspace, (0.299, 0.114))
            colour = [y + 2 * 219 / 224 * (1 - share) * (c - 128) for share, c in ((red, v), (blue, u))]
            return colour, (tags.colorspace == 2, tags.color_primaries, tags.color_trc)

    assert shown("out.mp4")[0] == pytest.approx(shown("in.mp4")[0], abs=4)
    assert shown("out.mp4")[1] == shown("in.mp4")[1] == (matrix == 2, primaries, transfer)


def test_smaller_faces_are_found_on_request(run):
    portrait = Image.open(source := shared("data/portraits/portrait1.jpg"))
    (photo := Image.new("RGB", (2000, 2000), "grey")).paste(portrait.resize((60, 80)), (100, 100))
    swap = partial(ganloom.load(run).swap, source, photo, detector=mtcnn_folder(), visible_label=False)
    with pytest.raises(InputError, match="--smallest-face"):
        swap()
    assert swap(smallest_face=30) != photo


@pytest.mark.usefixtures("_slots")
def test_a_variable_frame_rate_is_kept(run, tmp_path):
    times = [0, 0.04, 0.3, 0.35, 0.9]
    write_video(tmp_path / "in.mkv", [row(0)] * 5, times=times)
    ganloom.load(run).swap_video(row(2), tmp_path / "in.mkv", tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        assert [frame.time for frame in container.decode(video=0)] == pytest.approx(times)


@pytest.mark.usefixtures("_slots")
def test_no_face_is_a_clear_error_and_writes_nothing(run, tmp_path, capsys):
    row(2).save(tmp_path / "source.png")
    row(None).save(tmp_path / "empty.png")
    write_video(tmp_path / "empty.mp4", [row(None)] * 3)
    for source, target in (
        ("source.png", "empty.png"),
        ("source.png", "empty.mp4"),
        ("empty.png", "source.png"),
    ):
        files = ["--source", tmp_path / source, "--target", tmp_path / target, "--out", tmp_path / "out"]
        assert main(["simswap", "swap", str(run), *map(str, files)]) == 2
        assert re.search(r"No face was found in \S*empty", capsys.readouterr().err)
        assert not (tmp_path / "out").exists()


def test_aligned_folders_are_mirrored_and_marked_without_a_detector(run, faces, tmp_path):
    files = ["--source", faces / "person0" / "neutral_left.png", "--target", faces, "--out", tmp_path]
    assert main(["simswap", "swap", str(run), "--aligned", *map(str, files)]) == 0
    assert {p.relative_to(tmp_path) for p in tmp_path.rglob("*.png")} == {
        p.relative_to(faces) for p in faces.rglob("*.png")
    }
    assert source_type(edited=True).encode() in (tmp_path / "person3" / "smiling_left.png").read_bytes()


def test_crops_of_another_template_are_refused(run, tmp_path):
    crops = ganloom.align_faces(shared("data/portraits"), tmp_path, detector=mtcnn_folder(), template="ffhq")
    model = ganloom.load(run)
    for use in (partial(model.swap, *crops["written"][:2], aligned=True), partial(model.evaluate, tmp_path)):
        with pytest.raises(InputError, match="--template arcface"):
            use()


def test_a_real_portrait_changes_only_around_its_face(run):
    source, target = (shared(f"data/portraits/portrait{n}.jpg") for n in (1, 2))
    result = ganloom.load(run).swap(source, target, detector=mtcnn_folder(), visible_label=False)
    assert 0.02 < (np.asarray(result) != np.asarray(Image.open(target))).any(2).mean() < 0.4


def test_copying_either_input_fails_the_scores(run, face_encoder, monkeypatch):
    model = ganloom.load(run)
    monkeypatch.setattr(type(model), "forward", lambda self, targets, *sources: targets)
    with pytest.warns(UserWarning, match="flatters"):
        scores = model.evaluate(count=40, second_encoder=face_encoder)
    assert (scores["scored_on"], scores["people"]) == ("held-out people", 2)
    assert scores["source_retrieval"] < 0.2 < 0.8 < scores["second_encoder_target_leakage"]
    assert scores["pose_kept"] == scores["real_pose_kept"] == 1


def test_scores_lead_with_a_judge_that_is_trained_if_none_is_given(run, monkeypatch):
    model = ganloom.load(run)
    monkeypatch.setattr(type(model), "forward", lambda self, targets, identities, sources: sources)
    monkeypatch.setattr(judging, "JUDGES_EPOCHS", 20)
    scores = model.evaluate(count=40)
    assert next(iter(scores)) == "second_encoder_source_retrieval"
    assert scores["second_encoder_source_retrieval"] > 0.8
    assert "trained on the training people" in scores["second_encoder"]
    assert "second_encoder_source_retrieval" not in model.evaluate(count=2, second_encoder="none")


def test_an_aligned_face_keeps_its_size_and_its_surroundings(run):
    target = draw_face(1, turn=1, side=96).resize((96, 110))
    result = ganloom.load(run).swap(draw_face(2, turn=1, side=48), target, aligned=True)
    is_changed = (np.asarray(result) != np.asarray(target)).any(2)
    assert is_changed[48, 48]
    assert not is_changed[:16, :12].any()


def test_a_face_far_larger_than_the_model_gets_a_warning(run):
    with pytest.warns(UserWarning, match="200 px wide, and the model draws 16 px"):
        ganloom.load(run).swap(draw_face(2, turn=1, side=48), draw_face(1, turn=1, side=200), aligned=True)


@pytest.mark.parametrize("options", [{"match": 2}, {"smallest_face": 0}, {"aligned": "perhaps"}])
def test_a_wrong_keyword_is_an_input_error(run, options):
    with pytest.raises(InputError, match=next(iter(options))):
        ganloom.load(run).swap(row(1), row(2), **options)


def original_names(generator, first_level):
    def rename(name):
        depth = len(generator.down)
        name = re.sub(r"^stem\.(\d)", lambda m: f"first_layer.{int(m[1]) + 1}", name)
        name = re.sub(r"^down\.(\d)", lambda m: f"down{int(m[1]) + first_level}", name)
        name = re.sub(r"^up\.(\d)", lambda m: f"up{depth - 1 - int(m[1]) + first_level}", name)
        name = re.sub(r"convolutions\.(\d)", lambda m: f"conv{int(m[1]) + 1}.1", name)
        name = re.sub(r"styles\.(\d)", lambda m: f"style{int(m[1]) + 1}.linear", name)
        return name.replace("blocks", "BottleNeck").replace("to_picture", "last_layer.1")

    return {rename(name): value for name, value in generator.state_dict().items()}


@pytest.mark.parametrize(
    ("widths", "first_level", "pixels", "form"),
    [((2, 4, 6, 8), 1, "imagenet", (224, "views")), ((2, 2, 4, 6, 8), 0, "unit", (512, "ffhq"))],
)
def test_import_asks_for_the_convention_and_keeps_it(tmp_path, widths, first_level, pixels, form):
    generator = Generator(
        Networks(widths=widths, blocks=2, kernel=7, batch_norm=True, pixels=pixels), 8
    ).eval()
    torch.save(original_names(generator, first_level), tmp_path / "net_G.pth")
    torch.save(IResNet(112, 2, (1, 1, 1, 1), 8, True).state_dict(), tmp_path / "arcface.pth")
    arguments, encoder = ("simswap", tmp_path / "net_G.pth", tmp_path / "out"), tmp_path / "arcface.pth"
    with pytest.raises(InputError, match="--pixels unit"):
        ganloom.import_model(*arguments, identity_encoder=encoder)
    ganloom.import_model(*arguments, identity_encoder=encoder, pixels=pixels)
    model, targets, identities = ganloom.load(tmp_path / "out"), torch.rand(1, 3, 32, 32), torch.randn(1, 8)
    assert (model.spec.side, model.spec.template) == form
    torch.testing.assert_close(model(targets, identities), generator(targets, identities).clamp(-1, 1))


def test_an_import_is_fine_tuned_as_published(faces, tmp_path):
    generator = Generator(Networks(widths=(2, 4), blocks=1, kernel=7, batch_norm=True, pixels="unit"), 8)
    torch.save(original_names(generator, 1), tmp_path / "net_G.pth")
    torch.save(IResNet(16, 2, (1, 1, 1, 1), 8, True).state_dict(), encoder := tmp_path / "arcface.pth")
    imported = tmp_path / "imported.safetensors"
    ganloom.import_model("simswap", tmp_path / "net_G.pth", imported, identity_encoder=encoder, pixels="unit")
    tune = partial(ganloom.train, "simswap", faces, tmp_path / "run", preset="tiny", steps=1)
    with pytest.raises(InputError, match="--method published"):
        tune(init_from=imported)
    assert tune(init_from=imported, method="published").spec.networks == ganloom.load(imported).spec.networks
