"""A program may have set TF32 by PyTorch's old options or its new ones. Each keeps its choice."""

import pytest
import torch

import ganloom
from ganloom.backend.devices import fastest_kernels
from ganloom.backend.precision import matmul_precision

backends = torch.backends
NEW = (backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.cudnn.rnn)
CHOICES = (
    "pass",
    "torch.set_float32_matmul_precision('medium')",
    "backends.cuda.matmul.allow_tf32 = True",
    "backends.cudnn.allow_tf32 = False",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'ieee'",
    "backends.cudnn.fp32_precision = 'ieee'",
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.mkldnn.matmul.fp32_precision = 'bf16'",
    "backends.cudnn.conv.fp32_precision = 'ieee'",
    "backends.fp32_precision = backends.cuda.matmul.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('high'); backends.cuda.matmul.fp32_precision = 'ieee'",
)


@pytest.fixture(params=CHOICES)
def choice(request):
    exec(request.param)
    yield
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = True
    for option in (backends, backends.cudnn, *NEW[:2]):
        option.fp32_precision = "none"


def options():
    def old(read):
        try:
            return read()
        except RuntimeError:
            return "refused"

    return [
        *map(old, (torch.get_float32_matmul_precision, lambda: backends.cudnn.allow_tf32)),
        *(option.fp32_precision for option in (backends, backends.cudnn, *NEW)),
        backends.cudnn.benchmark,
    ]


def products_under_another_parent():
    with backends.flags(fp32_precision="ieee"):
        return options()[4:6]


def test_training_sets_both_kinds_of_option_and_leaves_them_as_found(choice):
    before = options(), products_under_another_parent()
    with fastest_kernels(torch.device("cuda")):
        with matmul_precision("highest"):
            assert not backends.cuda.matmul.allow_tf32
            assert backends.cuda.matmul.fp32_precision == backends.mkldnn.matmul.fp32_precision == "ieee"
        assert backends.cuda.matmul.allow_tf32 and backends.cuda.matmul.fp32_precision == "tf32"
    assert (options(), products_under_another_parent()) == before


class Doubling(ganloom.Model):
    def __init__(self):
        torch.nn.Module.__init__(self)
        self.scale = torch.nn.Parameter(torch.tensor(2.0))

    def inputs_for_export(self, count):
        return {"values": torch.ones(count, 3)}

    def forward_for_export(self, values):
        return {"doubled": self.scale * values}


def test_export_works_and_leaves_them_as_found(choice, tmp_path):
    before = options()
    ganloom.export(Doubling(), tmp_path / "model.pt2")
    assert options() == before
