"""Pretrained networks that turn a picture into one feature vector, for metrics."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.backend.kernels import padded_avg_pool
from ganloom.base.errors import InputError
from ganloom.nets.backbones import download_failed, load_fitting, pretrained, read_weights, untrained
from ganloom.weights.hub import DINOV2

INCEPTION = "inception"

_DINOV2_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.cls_token": "cls_token",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


class Embedder(nn.Module):
    """`picture_side` lets DINOv2 look at small pictures at 112 px, a quarter of the usual work."""

    def __init__(self, name: str, weights: str | Path | None, picture_side: int) -> None:
        super().__init__()
        self.name, self.filter = name, "bicubic"
        if name == INCEPTION:
            self.network, self.side, self.filter = _inception(weights), 299, "bilinear"
            mean = deviation = (0.5,) * 3
        else:
            self.network = _dinov2(weights) if name == DINOV2 else pretrained(name, weights)
            config = self.network.pretrained_cfg
            mean, deviation = config["mean"], config["std"]
            self.side = config["input_size"][-1] if name != DINOV2 else 112 if picture_side <= 112 else 224
        self.mean, self.deviation = (torch.tensor(values).view(3, 1, 1) for values in (mean, deviation))

    @torch.no_grad()
    def forward(self, pictures: Tensor) -> Tensor:
        """Grey or colour pictures in −1..1 to float rows on the CPU."""
        device = next(self.parameters()).device
        pictures = F.interpolate(
            pictures.to(device).expand(-1, 3, -1, -1),
            (self.side, self.side),
            mode=self.filter,
            antialias=self.filter == "bicubic",
        )
        standardised = ((pictures.clamp(-1, 1) + 1) / 2 - self.mean.to(device)) / self.deviation.to(device)
        return self.network.forward_head(self.network.forward_features(standardised), pre_logits=True).cpu()


def _dinov2(weights: str | Path | None) -> Any:
    """Its makers' file, in timm's network."""
    from huggingface_hub import hf_hub_download

    try:
        file = Path(weights or hf_hub_download(DINOV2, "model.safetensors"))
    except Exception as error:  # the hub's client has many error types
        raise download_failed(DINOV2, error) from None
    state = {}
    for name, value in read_weights(file).items():
        for theirs, ours in _DINOV2_NAMES.items():
            name = name.replace(theirs, ours)
        state[name] = value
    state.pop("embeddings.mask_token", None)
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return load_fitting(untrained("vit_small_patch14_dinov2", dynamic_img_size=True), state, file, DINOV2)


def _inception(weights: str | Path | None) -> Any:
    """The 2015 TensorFlow graph that defines FID: 1,008 classes, and pooling unlike later ports."""
    if weights is None:
        raise InputError(
            "The backbone inception needs FID's standard weights. Give their file with --backbone-weights."
        )
    network = untrained("inception_v3", num_classes=1008)
    state = {
        name: value for name, value in network.state_dict().items() if name.endswith("num_batches_tracked")
    }
    load_fitting(network, state | read_weights(Path(weights)), Path(weights), "FID's Inception")
    average = partial(padded_avg_pool, kernel=3, stride=1, padding=1, count_include_pad=False)
    for name, block in network.named_children():
        if hasattr(block, "branch_pool"):
            _replace_pooling(block, nn.MaxPool2d(3, 1, 1) if name == "Mixed_7c" else average)
    return network


def _replace_pooling(block: Any, pool: Callable[[Tensor], Tensor]) -> None:
    """timm pools inside the block's `forward`, so the pooled branch is fed the block's input anew."""
    inputs: list[Tensor] = []
    block.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    block.branch_pool.register_forward_pre_hook(lambda *_: pool(inputs.pop()))
