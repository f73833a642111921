"""What `evaluate` takes for a recogniser."""

from ganloom.base.errors import InputError
from ganloom.faces.tools import PairList, Unseen
from ganloom.tools import declaring
from ganloom.tools.fields import Strict


class Evaluate(declaring.Evaluate):
    unseen: Unseen = None
    pairs: PairList = None
    strict: Strict = False

    def require_possible(self) -> None:
        if self.unseen and (self.pairs or self.data):
            raise InputError("--unseen is scored instead of --data or --pairs. Leave one of them out.")
