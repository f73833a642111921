import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

from ganloom import InputError
from ganloom.data.pictures import read_pictures
from ganloom.metrics.distances import density_and_coverage, kernel_distance, precision_and_recall
from ganloom.metrics.picture_sets import PictureEvaluator
from ganloom.nets.embedders import Embedder
from ganloom.weights.hub import DINOV2
from tests.support import draw_pictures


def test_kernel_distance_between_two_points():
    first, second = torch.zeros(5, 2), torch.ones(7, 2)
    assert kernel_distance(first, second) == pytest.approx(1 + 2**3 - 2)


def test_kernel_distance_is_unbiased():
    pairs = torch.randn(300, 2, 10, 4, generator=torch.Generator().manual_seed(0))
    assert sum(kernel_distance(*pair) for pair in pairs) / 300 == pytest.approx(0, abs=0.1)


def test_a_missing_mode_lowers_recall_and_a_false_one_precision():
    mode = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    both = torch.cat([mode, mode + 100])
    assert precision_and_recall(both, mode) == (1, 0.5)
    assert precision_and_recall(mode, both) == (0.5, 1)


def test_a_blob_in_the_middle_wins_precision_but_not_coverage():
    real = torch.randn(200, 16, generator=torch.Generator().manual_seed(0))
    blob = real[:1] + 1e-3 * real
    assert precision_and_recall(real, blob)[0] == 1
    assert density_and_coverage(real, blob)[1] < 0.2
    assert density_and_coverage(real, real)[1] == 1


def test_real_features_are_cached(tmp_path, small_backbone, monkeypatch):
    data = read_pictures(draw_pictures(tmp_path, 12), 16)
    evaluator = PictureEvaluator(data, Embedder(*small_backbone, 16), 100)
    copies = evaluator.report(evaluator.embed([data.pictures(range(12))]))
    assert (copies["precision"], copies["real_pictures"]) == (1, 12)
    assert "fid" not in copies
    monkeypatch.setattr(Embedder, "forward", None)
    assert torch.equal(PictureEvaluator(data, Embedder(*small_backbone, 16), 100).real, evaluator.real)


def test_inception_pools_as_the_tensorflow_graph_does(tmp_path):
    save_file(timm.create_model("inception_v3", num_classes=1008).state_dict(), tmp_path / "fid.safetensors")
    embedder, seen = Embedder("inception", tmp_path / "fid.safetensors", 32), {}
    for name in ("Mixed_5b", "Mixed_7c"):
        block = getattr(embedder.network, name)
        for part, module in (("block", block), ("pool", block.branch_pool.conv)):
            module.register_forward_pre_hook(
                lambda _, inputs, key=(name, part): seen.update({key: inputs[0]})
            )
    assert embedder(torch.rand(1, 3, 32, 32)).shape == (1, 2048)
    assert torch.equal(
        seen["Mixed_5b", "pool"], F.avg_pool2d(seen["Mixed_5b", "block"], 3, 1, 1, count_include_pad=False)
    )
    assert torch.equal(seen["Mixed_7c", "pool"], F.max_pool2d(seen["Mixed_7c", "block"], 3, 1, 1))
    with pytest.raises(InputError, match="--backbone-weights"):
        Embedder("inception", None, 32)


def test_dinov2_tells_pictures_from_noise(tmp_path):
    try:
        embedder = Embedder(DINOV2, None, 24)
    except InputError as error:
        if "Cannot fetch" not in str(error):
            raise
        pytest.skip(str(error))
    first, second = read_pictures(draw_pictures(tmp_path, 2), 24).pictures([0, 1])
    features = embedder(
        torch.stack([first, second, torch.rand(3, 24, 24, generator=torch.Generator().manual_seed(0))])
    )
    assert features.shape == (3, 384)
    assert (features[0] - features[1]).norm() < (features[0] - features[2]).norm()
