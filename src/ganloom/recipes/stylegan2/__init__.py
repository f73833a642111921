"""StyleGAN2 (Karras et al., CVPR 2020): a generator from a folder of pictures."""

from ganloom.recipes.stylegan2 import tools
from ganloom.recipes.stylegan2.settings import StyleGAN2Settings
from ganloom.tools.declaring import RecipeInfo

RECIPE = RecipeInfo(
    name="stylegan2",
    summary="a generator from a folder",
    recipe=f"{__name__}.recipe:StyleGAN2Recipe",
    settings=StyleGAN2Settings,
    tools=[tools.INTERPOLATE, tools.MIX, tools.PROJECT, tools.VARY, tools.DIRECTIONS, tools.EDIT],
    sample=tools.SAMPLE,
    evaluate=tools.Evaluate,
    explorer=tools.EXPLORER,
    suits=lambda found: found["picture"] > max(1, found["video"], 10 * found["sound"]),
)
