"""SimSwap (Chen et al., ACM MM 2020): one network gives any face the identity of any other."""

from ganloom.faces.tools import CONSENT
from ganloom.recipes.simswap import options, tools
from ganloom.recipes.simswap.settings import SimSwapSettings
from ganloom.tools.declaring import RecipeInfo

RECIPE = RecipeInfo(
    name="simswap",
    summary="face swaps, with the consent of the people shown",
    recipe=f"{__name__}.recipe:SimSwapRecipe",
    settings=SimSwapSettings,
    tools=[tools.SWAP],
    evaluate=options.Evaluate,
    imports=tools.Import,
    consent=CONSENT,
)
