import torch

from ganloom.faces.data.people import read_faces
from ganloom.faces.settings import FaceOptions
from ganloom.recipes.vec2face.expression import Expressions, measure_expressions
from ganloom.recipes.vec2face.pose import measure_yaws


def test_smiles_are_told_without_labels_and_drawn_as_often_as_in_the_photos(faces):
    people = read_faces(faces, 32, FaceOptions()).training
    codes = measure_expressions(people, measure_yaws(people, 1)[:, 0], "arcface")
    smiles = torch.tensor(["smiling" in name for name in people.file_names()])
    direction = torch.linalg.lstsq(codes, smiles[:, None].float() - 0.5).solution[:, 0]
    assert ((codes @ direction > 0) == smiles).float().mean() > 0.85

    expressions = Expressions(3)
    expressions.fit(torch.rand(len(people), 1, 3), codes)
    assert 0.35 < (expressions.at(torch.arange(100) / 100) @ direction > 0).float().mean() < 0.65
