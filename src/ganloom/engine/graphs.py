"""CUDA graphs: a step's thousands of small kernels are recorded once, and then launched as one."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from ganloom.base.errors import InputError
from ganloom.engine.distributed import World
from ganloom.engine.recipe import Phase, Progress
from ganloom.engine.updates import skips_on_device

WARM_UPS = 2  # plain calls before a capture. They create optimiser state, and let cuDNN choose its kernels.


def can_capture(device: torch.device, world: World) -> bool:
    return device.type == "cuda" and world.size == 1


def is_capturable(phase: Phase) -> bool:
    return not phase.eager and skips_on_device(phase.optimizer)


def graph_key(phases: Iterable[Phase], progress: Progress) -> Hashable:
    """Steps with the same key launch the same kernels."""
    return tuple((phase.name, phase.variant and phase.variant(progress)) for phase in phases)


class HiddenProgress:
    """Stands for `batch.progress` in a phase without a `variant`: a replay would keep its first value."""

    def __init__(self, phase: Phase) -> None:
        self.name = phase.name

    def __getattr__(self, name: str) -> NoReturn:
        raise InputError(
            f"The loss of the phase {self.name} reads batch.progress, which a CUDA graph would freeze. "
            "Give that Phase a variant, or train with --cuda-graphs false."
        )


class Graphs:
    """Replays functions whose inputs always have the same structure, with tensors and numbers as leaves."""

    def __init__(self, device: torch.device, generators: Iterable[torch.Generator]) -> None:
        self.device, self.generators = device, list(generators)
        self.inputs: Any = None  # a graph reads fixed addresses, so each call's inputs are copied here
        self.calls: Counter[Hashable] = Counter()
        self.replays: dict[Hashable, Callable[[], Any]] = {}
        self.pool: Any = None

    def call(self, key: Hashable, function: Callable[[Any], Any], inputs: Any) -> Any:
        """`function(inputs)`, which must launch the same kernels whenever `key` is the same.

        Numbers reach it as tensors. Its result is overwritten by the next call.
        """
        self._store(inputs)
        self.calls[key] += 1
        if self.calls[key] <= WARM_UPS:
            return function(self.inputs)
        if key not in self.replays:
            self.replays[key] = self._capture(function)
        return self.replays[key]()

    def _capture(self, function: Callable[[Any], Any]) -> Callable[[], Any]:
        """Records its kernels without running them."""
        graph = torch.cuda.CUDAGraph()
        self.pool = self.pool or torch.cuda.graph_pool_handle()  # they run one at a time, and so can share it
        for generator in self.generators:  # a replay then draws from the seed that it has at that time
            graph.register_generator_state(generator)
        # The loader's threads go on pinning memory meanwhile.
        with torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"):
            result = function(self.inputs)

        def replay() -> Any:
            graph.replay()
            return result

        return replay

    def _store(self, inputs: Any) -> None:
        if self.inputs is None:
            self.inputs = tree_map(self._place_for, inputs)
        for place, value in zip(tree_leaves(self.inputs), tree_leaves(inputs), strict=True):
            if isinstance(value, Tensor):
                place.copy_(value)
            elif value is not None:
                place.fill_(value)

    def _place_for(self, value: Tensor | float | None) -> Tensor | None:
        if isinstance(value, Tensor):
            return torch.empty_like(value)
        return None if value is None else torch.zeros((), device=self.device)
