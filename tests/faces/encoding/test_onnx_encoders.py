import argparse
import copy

import onnx
import pytest
import torch
from onnx import helper

import ganloom
from ganloom import InputError
from ganloom.faces.encoding.encoder import IdentityEncoder
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.nets.faces.mtcnn import networks
from tests.faces.encoding.encoder_graphs import encoder_graph, expected, model_of, value, written

FACES = torch.rand(3, 3, 112, 112, generator=torch.Generator().manual_seed(1)) * 2 - 1


@pytest.mark.parametrize("kind", ["insightface", "sface", "reshaped"])
def test_each_gets_its_own_pixels_as_a_judge_and_with_gradients(tmp_path, kind):
    file, faces = written(tmp_path / "any-name.bin", encoder_graph(kind)), FACES.clone().requires_grad_()
    wanted, encoder = expected(faces * (127.5 / 128 if kind == "sface" else 1)), read_encoder(file).train()
    judge = read_encoder(file, needs_gradients=False)
    assert judge.network.converted is None
    for network in (judge, encoder, copy.deepcopy(judge), copy.deepcopy(encoder)):
        torch.testing.assert_close(network(faces), wanted)
    torch.testing.assert_close(*(torch.autograd.grad(v.sum(), faces) for v in (encoder(faces), wanted)))
    assert encoder.state_dict().keys() == {"centre", "network.file"}


def test_a_model_carries_it_through_resuming_loading_and_export(faces, tmp_path):
    file, run = written(tmp_path / "sface.onnx", encoder_graph("sface")), tmp_path / "run"
    wanted = read_encoder(file)(FACES)
    alone = {"method": "vector", "identity_encoder": file, "own_encoder": False}
    ganloom.train("simswap", faces, run, preset="tiny", steps=2, **alone)
    file.unlink()
    ganloom.resume(run, steps=3)
    (run / "data" / "identity_encoder.onnx").unlink()
    for encoder in (ganloom.load(run).encoder, read_encoder(run), read_encoder(run, needs_gradients=False)):
        torch.testing.assert_close(encoder.uncentred(FACES), wanted)
    assert ganloom.export(run, tmp_path / "model.pt2")["largest_difference"] < 1e-4


def test_a_conversion_that_differs_is_refused_but_may_judge(tmp_path, monkeypatch):
    monkeypatch.setattr("onnx2pytorch.operations.PRelu.forward", lambda self, maps, slope: maps.relu())
    file = written(tmp_path / "e.onnx", encoder_graph("insightface"))
    with pytest.raises(InputError, match=r"e\.onnx .* differ from onnxruntime's"):
        read_encoder(file)
    torch.testing.assert_close(read_encoder(file, needs_gradients=False)(FACES), expected(FACES))


def test_other_files_are_named_for_what_they_are(tmp_path):
    def graph(name, inputs, outputs):
        values = ([value(f"{n}{i}", s) for i, s in enumerate(v)] for n, v in (("x", inputs), ("y", outputs)))
        return written(tmp_path / name, model_of([], *values))

    ada = {"state_dict": {"model.body.0.res_layer.0.weight": torch.ones(1)}, "hparams": argparse.Namespace()}
    torch.save(ada, tmp_path / "a.ckpt")
    (tmp_path / "m").mkdir()
    torch.save(networks()["pnet"].state_dict(), tmp_path / "m" / "pnet.pt")
    (tmp_path / "cut").write_bytes(encoder_graph("sface").SerializeToString()[:999])
    face = [1, 3, 112, 112]
    for path, words in {
        graph("a.onnx", [[1, 3, 128, 128], [1, 512]], [[1, 3, 128, 128]]): "inswapper",
        graph("b.onnx", [[1, 3, 640, 640]], [[1, 6400, 1]] * 12): "for --detector",
        graph("c.onnx", [face], [[1, 512], [1, 1]]): "AdaFace",
        graph("d.onnx", [[1, 3, 192, 192]], [[1, 212]]): "takes .*192",
        graph("e.onnx", [face], [[1, 512]]): "onnxruntime cannot run it",
        tmp_path / "a.ckpt": "AdaFace",
        tmp_path / "m": "for --detector",
        tmp_path / "m" / "pnet.pt": "for --detector",
        tmp_path / "cut": "cut short",
        tmp_path / "absent": "does not exist",
        tmp_path: r"a\.onnx, b\.onnx",
    }.items():
        with pytest.raises(InputError, match=f"{path.name} .*{words}.* `ganloom faces setup`"):
            read_encoder(path)


@pytest.mark.parametrize("is_nested", [False, True])
def test_weights_in_other_files_are_never_read(tmp_path, monkeypatch, is_nested):
    monkeypatch.chdir(tmp_path)
    model = encoder_graph("insightface")
    spec = read_encoder(written(tmp_path / "whole.onnx", model)).spec
    tensor = model.graph.initializer[0]
    (tmp_path / "weights.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    tensor.ClearField("raw_data")
    if is_nested:
        model.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
        del model.graph.initializer[0]
    with pytest.raises(InputError, match="weights in other files"):
        read_encoder(written(tmp_path / "e.onnx", model))
    content = torch.tensor(list(model.SerializeToString()), dtype=torch.uint8)  # as a model file holds it
    carried = IdentityEncoder(spec.model_copy(update={"file_size": len(content)}))
    with pytest.raises(InputError, match="weights in other files"):
        carried.network.load_state_dict({"file": content})
