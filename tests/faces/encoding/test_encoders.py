import sys
import types

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from ganloom import InputError
from ganloom.faces.data.people import read_faces
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.encoding.scores import identification, pair_accuracy
from ganloom.faces.settings import FaceOptions
from ganloom.nets.faces.resnets import IResNet, SqueezedResNet
from ganloom.nets.imagenet import to_imagenet
from tests.support import dlib_file, shared


def pictures():
    return torch.rand(2, 3, 112, 112, generator=torch.Generator().manual_seed(0)) * 2 - 1


def test_iresnet_50_has_the_published_size():
    with torch.device("meta"):
        assert sum(p.numel() for p in IResNet(112, 64, (3, 4, 14, 3), 512, True).parameters()) == 43_590_848


@pytest.mark.parametrize(
    ("prefix", "suffix"), [("", ".pth"), ("module.", ".pt"), ("_orig_mod.", ".safetensors")]
)
def test_an_iresnet_state_dict_gives_the_same_vectors(tmp_path, prefix, suffix):
    network, file = IResNet(112, 4, (1, 2, 1, 1), 8, True).eval(), tmp_path / f"weights{suffix}"
    weights = {prefix + name: value for name, value in network.state_dict().items()}
    (save_file if suffix == ".safetensors" else torch.save)(weights, file)
    torch.testing.assert_close(read_encoder(file)(pictures()), network(pictures()))


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source")
@pytest.mark.parametrize("is_old", [False, True])
def test_simswaps_pickled_module_is_read_without_its_code(tmp_path, monkeypatch, is_old):
    module = types.ModuleType("models.arcface_models")
    module.ResNet = type("ResNet", (SqueezedResNet,), {"__module__": module.__name__})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "models", types.ModuleType("models"))
        patch.setitem(sys.modules, module.__name__, module)
        network = module.ResNet(16, (1, 1, 2, 1), 8).eval()
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.__class__ = nn.Conv2d
        for index in range(1, 5):  # the blocks, too, are classes of the original's
            for block in network.get_submodule(f"layer{index}"):
                if not hasattr(module, "IRBlock"):
                    module.IRBlock = type("IRBlock", (type(block),), {"__module__": module.__name__})
                block.__class__ = module.IRBlock
        old = {"model": nn.DataParallel(network), "optimizer": torch.optim.SGD(network.parameters(), 0.1)}
        torch.save(
            old if is_old else network, tmp_path / "arcface.tar", _use_new_zipfile_serialization=not is_old
        )
    torch.testing.assert_close(
        read_encoder(tmp_path / "arcface.tar")(pictures()), network(to_imagenet(pictures()))
    )


def test_dlibs_encoder_recognises_real_people_and_has_gradients():
    encoder = read_encoder(dlib_file())
    people = read_faces(shared("data/faces-colour"), 64, FaceOptions(hold_out=0.1)).held_out
    vectors = encoder.vectors(people.batches())
    assert identification(vectors - vectors.mean(0), people.labels) == 1
    faces = people.pictures([0]).requires_grad_()
    encoder(faces).sum().backward()
    assert faces.grad[..., 12:, 6:58].all()


def test_what_is_no_encoder_is_refused_by_name(tmp_path, tiny_run):
    (tmp_path / "cut.dat").write_bytes(b"\x01\x0closs_metric_2\x01\x05con_4")
    (tmp_path / "text.pth").write_text("weights")
    torch.save({"fc.weight": torch.zeros(2, 2)}, tmp_path / "other.pth")
    for path in (*tmp_path.iterdir(), tmp_path / "absent", tiny_run):
        with pytest.raises(InputError, match=path.name):
            read_encoder(path)


def test_pair_accuracy_is_one_when_apart_and_a_half_by_chance():
    rng = torch.Generator().manual_seed(0)
    is_same, noise = torch.rand(4000, generator=rng) < 0.2, torch.rand(4000, generator=rng)
    assert pair_accuracy(noise + 2 * is_same, is_same) == pytest.approx(1)
    assert pair_accuracy(noise, is_same) == pytest.approx(0.5, abs=0.04)
