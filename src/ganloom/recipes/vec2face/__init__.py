"""Vec2Face (Wu et al., ICLR 2025): faces from identity vectors, and data sets of invented people."""

from ganloom.faces.tools import CONSENT, ImportWithEncoder
from ganloom.recipes.vec2face import options, tools
from ganloom.recipes.vec2face.settings import Vec2FaceSettings
from ganloom.tools.declaring import RecipeInfo

RECIPE = RecipeInfo(
    name="vec2face",
    summary="faces from identity vectors, and data sets of invented people",
    recipe=f"{__name__}.recipe:Vec2FaceRecipe",
    settings=Vec2FaceSettings,
    tools=[tools.RENDER, tools.DATASET],
    sample=options.Sample,
    evaluate=options.Evaluate,
    imports=ImportWithEncoder,
    consent=CONSENT,
)
