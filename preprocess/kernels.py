"""Faster PyTorch modules for inference."""

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation


class PackedLinear(nn.Module):
    """A linear layer whose weight is put in oneDNN's layout once, rather than on every call."""

    TYPICAL_ROWS = 256  # Only a hint: the layout serves any number of rows.

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight, self.TYPICAL_ROWS)
        self.bias = linear.bias

    def forward(self, states: Tensor) -> Tensor:
        states = states.to(self.weight.dtype)  # As autocast would, if it knew this kernel.
        return torch.ops.mkldnn._linear_pointwise(states, self.weight, self.bias, "none", [], "")


@torch.no_grad()
def use_faster_kernels(model: nn.Module) -> None:
    """Swaps modules, in place, for faster ones that compute the same function."""
    for parent in list(model.modules()):
        for name, module in list(parent.named_children()):
            if isinstance(module, nn.Linear) and _onednn_supports(module.weight):
                setattr(parent, name, PackedLinear(module))
            elif isinstance(module, NewGELUActivation):
                setattr(parent, name, nn.GELU(approximate="tanh"))


def _onednn_supports(weight: Tensor) -> bool:
    if not weight.is_cpu or not torch.backends.mkldnn.is_available():
        return False
    if weight.dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.dtype == torch.float32
