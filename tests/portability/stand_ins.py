"""What a CPU computes in the place of kernels that only CUDA has, or has in half precision."""

import torch
from torch.utils._pytree import tree_map_only

WIDENED = (
    "convolution",
    "mm",
    "bmm",
    "addmm",
    "baddbmm",
    "_upsample_bi",
    "avg_pool3d",
)  # lacking, or very slow


def mapped(function, value):
    """Through lists and tuples. It runs for every operator, and PyTorch's own takes several times as long."""
    return (
        type(value)(mapped(function, one) for one in value)
        if type(value) in (list, tuple)
        else function(value)
    )


def computed(operator, name, arguments, options):
    first = next(iter(arguments), None)
    if name in OWN:
        return OWN[name](operator, *arguments)
    if name.startswith(WIDENED) and first.dtype in (torch.bfloat16, torch.float16):
        result = operator(*tree_map_only(torch.Tensor, torch.Tensor.float, arguments), **options)
        return tree_map_only(torch.Tensor, lambda part: part.to(first.dtype), result)
    return operator(*arguments, **options)


def _softmax(operator, values, axis, to_float):
    return operator(values.float() if to_float else values, axis, False)


def _softmax_backward(operator, gradient, output, axis, dtype):
    return operator(gradient, output, axis, gradient.dtype).to(dtype)


def _lstm_cell(_, of_input, of_hidden, cell, *biases):
    gates = of_input + of_hidden + sum(bias for bias in biases if bias is not None)
    keep, forget, new, show = (
        torch.tanh(g) if n == 2 else g.sigmoid() for n, g in enumerate(gates.chunk(4, 1))
    )
    cell = forget * cell + keep * new
    return show * cell.tanh(), cell, torch.cat([keep, forget, new, show], 1)


def _lstm_cell_backward(_, to_hidden, to_cell, before, after, gates, has_bias):
    (keep, forget, new, show), squashed = gates.chunk(4, 1), after.tanh()
    to_hidden, to_cell = (torch.zeros_like(after) if one is None else one for one in (to_hidden, to_cell))
    to_cell = to_cell + to_hidden * show * (1 - squashed**2)
    slopes = (new * keep * (1 - keep), before * forget * (1 - forget), keep * (1 - new**2))
    to_gates = torch.cat(
        [*(to_cell * slope for slope in slopes), to_hidden * squashed * show * (1 - show)], 1
    )
    return to_gates, to_cell * forget, to_gates.sum(0) if has_bias else None


OWN = {
    **dict.fromkeys(("_softmax", "_log_softmax"), _softmax),
    **dict.fromkeys(("_softmax_backward_data", "_log_softmax_backward_data"), _softmax_backward),
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
}
