"""MoCoGAN-HD (Tian et al., ICLR 2021): video as paths through an image generator's latent space."""

from ganloom.recipes.mocogan_hd import tools
from ganloom.recipes.mocogan_hd.settings import MoCoGANSettings
from ganloom.recipes.stylegan2.tools import EXPLORER
from ganloom.tools.declaring import RecipeInfo

RECIPE = RecipeInfo(
    name="mocogan-hd",
    summary="video from clips",
    recipe=f"{__name__}.recipe:MoCoGANRecipe",
    settings=MoCoGANSettings,
    tools=[tools.ANIMATE],
    sample=tools.SAMPLE,
    evaluate=tools.Evaluate,
    imports=tools.Import,
    explorer=EXPLORER,
    suits=lambda found: found["video"] >= max(1, found["picture"], 10 * found["sound"]),
)
