import pytest
import timm
import torch
from safetensors.torch import save_file

from ganloom import InputError
from ganloom.media.pictures import read_picture
from ganloom.metrics.distances import frechet_distance
from ganloom.nets.backbones import FeatureMaps
from ganloom.recipes.singan.scores import diversity, feature_distance, nearest_patch, psnr, score_samples
from tests.support import pretrained_maps, shared


def test_frechet_distance_of_a_scaled_and_shifted_set():
    rows = (
        torch.randn(500, 4, generator=torch.Generator().manual_seed(0)).double()
        @ torch.ones(4, 4).triu().double()
    )
    rows -= rows.mean(0)
    assert frechet_distance(rows, 3 * rows + 2) == pytest.approx(
        4 * 2**2 + (3 - 1) ** 2 * rows.var(0).sum().item()
    )


def test_patch_distance_has_a_direction(photo):
    picture = read_picture(photo)
    sky = picture[:, :8]
    assert nearest_patch(sky, picture) == pytest.approx(0, abs=1e-3)
    assert nearest_patch(picture, sky) > 0.1
    assert nearest_patch(sky + 0.2, sky) == pytest.approx(0.1, abs=1e-3)


def test_a_grid_of_patches_estimates_the_full_distance():
    first, second = torch.rand(2, 3, 60, 60, generator=torch.Generator().manual_seed(0))
    assert nearest_patch(first, second, most_pairs=1) == pytest.approx(nearest_patch(first, second), rel=0.01)


def test_diversity_and_psnr(photo):
    picture = read_picture(photo)
    assert diversity(picture, [picture, picture]) == 0
    assert diversity(picture, [picture - 0.1, picture, picture + 0.1]) == pytest.approx(
        0.1 / picture.mean(0).std().item()
    )
    assert psnr(picture + 0.2, picture) == pytest.approx(20)


def test_backbone_weights_come_from_a_file_whole_or_not_at_all(photo, tmp_path):
    save_file(timm.create_model("resnet10t").state_dict(), tmp_path / "weights.safetensors")
    backbone, picture = FeatureMaps("resnet10t", tmp_path / "weights.safetensors"), read_picture(photo)
    assert feature_distance(picture, [picture], backbone) < 1e-3 * feature_distance(
        picture, [-picture], backbone
    )
    with pytest.raises(InputError, match="does not fit resnet18"):
        FeatureMaps("resnet18", tmp_path / "weights.safetensors")


def test_the_official_samples_get_their_recorded_scores():
    baseline = shared("baselines/singan-dandelions")
    samples = [read_picture(path) for path in sorted((baseline / "samples").iterdir())]
    scores = score_samples(read_picture(baseline / "photo.png"), samples, pretrained_maps())
    recorded = {"feature_distance": 20.1, "patch_distance": 0.0535, "diversity": 0.327}
    assert {name: scores[name] for name in recorded} == pytest.approx(recorded, rel=0.02)
