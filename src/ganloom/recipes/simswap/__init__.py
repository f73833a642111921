"""SimSwap (Chen et al., ACM MM 2020): one network gives any face the identity of any other."""

from ganloom.faces.tools import CONSENT
from ganloom.recipes.simswap import options, tools
from ganloom.recipes.simswap.settings import SimSwapSettings
from ganloom.tools.declaring import RecipeInfo

OF_FACES = (
    "If these are faces with a folder for each person, simswap swaps them, and vec2face invents new people."
)

RECIPE = RecipeInfo(
    name="simswap",
    summary="face swaps, with the consent of the people shown",
    recipe=f"{__name__}.recipe:SimSwapRecipe",
    settings=SimSwapSettings,
    tools=[tools.SWAP],
    evaluate=options.Evaluate,
    imports=tools.Import,
    hint=lambda found: (
        OF_FACES if found["folder"] > 1 and found["picture"] > found["sound"] + found["video"] else None
    ),
    consent=CONSENT,
)
