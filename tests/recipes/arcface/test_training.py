import pytest
import torch

import ganloom
from ganloom import InputError
from ganloom.config.resolve import resolve
from ganloom.recipes.arcface.methods.published import with_margin
from ganloom.recipes.arcface.settings import ArcFaceSettings
from tests.support import draw_faces, final_state


def test_the_margin_lowers_only_the_true_class_and_never_rises():
    scores = torch.linspace(0.99, -0.99, 50)[:, None].repeat(1, 2)
    changed = with_margin(scores, torch.zeros(50, dtype=torch.long), 0.5)
    assert torch.equal(changed[:, 1], scores[:, 1])
    assert (changed[:, 0] < scores[:, 0]).all()
    assert (changed[:, 0].diff() < 0).all()
    assert changed[10, 0] == pytest.approx((scores[10, 0].acos() + 0.5).cos())


@pytest.mark.parametrize("preset", ["tiny", "cpu", "gpu", "paper"])
def test_published_has_the_papers_loss_at_any_size(preset):
    options = resolve(ArcFaceSettings, {"method": "published"}, None, preset).recogniser
    assert (options.scale, options.margin, options.batch_norm) == (64, 0.5, True)


def test_published_trains_batch_norms_by_sgd_and_refuses_our_additions(faces, tmp_path):
    published = {"method": "published", "preset": "tiny", "steps": 2}
    ganloom.train("arcface", faces, tmp_path / "run", **published)
    names = " ".join(final_state(tmp_path / "run"))
    assert "running_mean" in names and "momentum_buffer" in names and "exp_avg" not in names
    with pytest.raises(InputError, match="--method augmented"):
        ganloom.check("arcface", faces, **published, recogniser={"muon_lr": 0.001})
    with pytest.raises(InputError, match="microbatch above 1"):
        ganloom.check("arcface", faces, **published, train={"microbatch": 1})


def test_arcface_verifies_people_it_has_not_seen(face_encoder, tmp_path):
    model = ganloom.load(face_encoder)
    assert model.evaluate()["people"] == 2
    strangers = model.evaluate(draw_faces(tmp_path, people=20))  # 8 of whom it was trained on
    assert (strangers["people"], strangers["scored_on"]) == (12, "held-out people")
    assert strangers["verification"] > 0.8
    with pytest.raises(InputError, match="draws none"):
        model.sample()


def test_a_list_of_pairs_is_read_in_each_style(face_encoder, faces, tmp_path):
    lines = [
        "1\t2",
        "person0\t1\t2",
        "person0 1 person3 1",
        "person1/neutral_left.png person1/smiling_left.png 1",
    ]
    (tmp_path / "pairs.txt").write_text("\r\n".join(lines[:1] + lines[1:] * 10), "utf-8-sig")
    model = ganloom.load(face_encoder)
    assert model.evaluate(faces, pairs=tmp_path / "pairs.txt") == {
        "verification": pytest.approx(1),
        "pairs": 30,
    }
    (tmp_path / "pairs.txt").write_text("person0 1 9")
    with pytest.raises(InputError, match=r"row 1: .*person0_0009"):
        model.evaluate(faces, pairs=tmp_path / "pairs.txt")
