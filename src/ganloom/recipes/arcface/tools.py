"""What `evaluate` takes for a recogniser."""

from ganloom.faces.tools import PairList
from ganloom.tools import declaring
from ganloom.tools.fields import Strict


class Evaluate(declaring.Evaluate):
    pairs: PairList = None
    strict: Strict = False
