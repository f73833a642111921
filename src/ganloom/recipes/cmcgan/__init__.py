"""CMCGAN (Hao et al., AAAI 2018): pictures from sounds, and sounds from pictures."""

from ganloom.recipes.cmcgan import tools
from ganloom.recipes.cmcgan.settings import CMCGANSettings
from ganloom.tools.declaring import RecipeInfo

RECIPE = RecipeInfo(
    name="cmcgan",
    summary="pictures from sounds, and sounds from pictures",
    recipe=f"{__name__}.recipe:CMCGANRecipe",
    settings=CMCGANSettings,
    tools=[tools.TO_IMAGE, tools.TO_SOUND],
    sample=tools.Sample,
    evaluate=tools.Evaluate,
    suits=lambda found: found["sound"] > 0 and found["picture"] > 0,
)
