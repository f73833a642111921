"""The functions of MoCoGAN-HD's tools."""

from ganloom.base.progress import ProgressSink
from ganloom.media.pictures import to_pil
from ganloom.recipes.mocogan_hd.animating import animated
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.tools import Animate
from ganloom.tools.declaring import Result


def animate(model: MoCoGAN, request: Animate, progress: ProgressSink) -> Result:
    """The clip is drawn while it is saved, so that a long one is never held."""
    (frames, length), has_own_pixels = animated(model, request), bool(model.spec.image.arch.layered)
    return Result(map(to_pil, frames), edited=has_own_pixels, length=length, suffix=model.clip_suffix)
