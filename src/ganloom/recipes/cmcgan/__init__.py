"""CMCGAN (Hao et al., AAAI 2018): pictures from sounds, and sounds from pictures."""

from ganloom.recipes.cmcgan import tools
from ganloom.recipes.cmcgan.settings import CMCGANSettings
from ganloom.tools.declaring import RecipeInfo

SOUNDS_ALONE = (
    "Sounds are learned together with pictures. Add a picture of the same name for each, or use videos."
)

RECIPE = RecipeInfo(
    name="cmcgan",
    summary="pictures from sounds, and sounds from pictures",
    recipe=f"{__name__}.recipe:CMCGANRecipe",
    settings=CMCGANSettings,
    tools=[tools.TO_IMAGE, tools.TO_SOUND],
    sample=tools.Sample,
    evaluate=tools.Evaluate,
    hint=lambda found: SOUNDS_ALONE if found["sound"] and not (found["picture"] or found["video"]) else None,
    suits=lambda found: found["sound"] > 0 and found["picture"] > 0,
)
