"""ArcFace (Deng et al., CVPR 2019): a recogniser, whose vectors tell people apart."""

from ganloom.faces.tools import CONSENT
from ganloom.recipes.arcface import tools
from ganloom.recipes.arcface.settings import ArcFaceSettings
from ganloom.tools.declaring import RecipeInfo

RECIPE = RecipeInfo(
    name="arcface",
    summary="a face recogniser",
    recipe=f"{__name__}.recipe:ArcFaceRecipe",
    settings=ArcFaceSettings,
    evaluate=tools.Evaluate,
    consent=CONSENT,
)
