"""The functions of MoCoGAN-HD's tools."""

from ganloom.base.progress import ProgressSink
from ganloom.media.pictures import to_pil
from ganloom.recipes.mocogan_hd.model import MoCoGAN
from ganloom.recipes.mocogan_hd.tools import Animate, Playing
from ganloom.tools.declaring import Result


def animate(model: MoCoGAN, request: Animate, progress: ProgressSink) -> Result:
    """The clip is drawn while it is saved, so that a long one is never held."""
    _, style = model.image.project(request.picture, **request.given("picture", *Playing.model_fields))
    frames = request.frames or model.spec.frames
    return Result(
        map(to_pil, model.play_from(style, request.seed, frames, request.interpolate, request.loop))
    )
