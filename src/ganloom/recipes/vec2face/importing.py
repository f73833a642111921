"""The generator of the original's checkpoints."""

import re
from pathlib import Path

from torch import Tensor

from ganloom.base.errors import InputError, converting
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.recipes.vec2face.model import Vec2Face
from ganloom.recipes.vec2face.rendering import Spec
from ganloom.recipes.vec2face.settings import PAPERS_NETWORKS
from ganloom.weights.pickles import read_pickle, unwrapped
from ganloom.weights.state_dicts import load_strict, strip_prefix

_UNUSED = ("patch_embed.", "center_token", "token_emb.position_ids")
_RENAMED = {
    r"^latent_prior_proj_f\.": "embed.",
    r"^feature_token\.": "to_tokens.",
    r"^token_emb\.position_embeddings\.weight": "positions",
    r"^token_emb\.LayerNorm\.": "token_norm.",
    r"^blocks\.": "encoder.",
    r"^norm\.": "encoder_norm.",
    r"^decoder_embed\.": "bridge.",
    r"^decoder_pos_embed_learned": "decoder_positions",
    r"^decoder_blocks\.": "decoder.",
    r"\.(attn|mlp)\.": ".",
    r"^im_decoder_proj\.": "project.",
    r"^im_decoder\.": "painter.",
    r"nin_shortcut": "shortcut",
    **{rf"\.mid\.block_{n + 1}\.": f".middle.{n}." for n in range(2)},
    **{rf"\.up\.{4 - n}\.block\.": f".levels.{n}." for n in range(5)},
    **{rf"\.up\.{4 - n}\.upsample\.conv\.": f".enlarge.{n}." for n in range(4)},
}


def import_vec2face(
    path: Path, identity_encoder: str | Path | None = None
) -> tuple[Vec2Face, dict[str, Tensor]]:
    if identity_encoder is None:
        raise InputError(
            f"{path} works only with the encoder that it was trained with. "
            "Give that, the IResNet-100 trained on Glint360K, as --identity-encoder."
        )
    content, encoder = read_pickle(path), read_encoder(Path(identity_encoder))
    remedy = "Give the original's checkpoint, and the encoder that it was trained with."
    with converting(path, "a Vec2Face generator for this encoder", remedy):
        if "pose_model" in content:
            raise ValueError("it has Vec2Face+'s pose control, which ganloom lacks")
        ours = {}
        for name, value in unwrapped(content.get("model_vec2face", content)).items():
            if not name.startswith(_UNUSED):
                for pattern, replacement in _RENAMED.items():
                    name = re.sub(pattern, replacement, name)
                ours[name] = value
        ours["decoder_positions"] = ours["decoder_positions"][0]
        ours["project.weight"] = ours["project.weight"].flatten(1)
        width = ours["positions"].shape[1]
        shape = {
            "width": width,
            "blocks": tuple(len(strip_prefix(part, ours)) // 12 for part in ("encoder.", "decoder.")),
            "heads": PAPERS_NETWORKS.heads if width == PAPERS_NETWORKS.width else (16, 16),
            "projection": len(ours["project.weight"]),
            "widths": tuple(len(ours[f"painter.levels.{level}.0.conv1.weight"]) for level in range(5)),
        }
        model = Vec2Face(
            Spec(side=112, encoder=encoder.spec, networks=PAPERS_NETWORKS.model_copy(update=shape))
        )
        load_strict(model.generator, ours)
    model.encoder = encoder
    return model, {}
