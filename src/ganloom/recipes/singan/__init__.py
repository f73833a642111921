"""SinGAN (Rott Shaham, Dekel and Michaeli, ICCV 2019): a generator from one picture."""

from ganloom.recipes.singan import tools
from ganloom.recipes.singan.settings import SinGANSettings
from ganloom.tools.declaring import RecipeInfo

RECIPE = RecipeInfo(
    name="singan",
    summary="new pictures from one photo",
    recipe=f"{__name__}.recipe:SinGANRecipe",
    settings=SinGANSettings,
    tools=[
        tools.HARMONIZE,
        tools.EDIT,
        tools.PAINT,
        tools.INPAINT,
        tools.EXTEND,
        tools.UPSCALE,
        tools.ANIMATE,
    ],
    sample=tools.Sample,
    evaluate=tools.Evaluate,
    imports=tools.Import,
    suits=lambda found: found["picture"] == found.total() == 1,
)
