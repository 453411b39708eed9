"""Stand-ins for a model's own modules, which give the same results in fewer passes over memory."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import NewGELUActivation, SiLUActivation

# Families in which these modules do just what Llama's do. The tests check each against the model's own.
_LIKE_LLAMA = ("Granite", "Llama", "Mistral", "Olmo2", "Qwen2", "Qwen3", "Qwen3Moe")
GATED = frozenset(f"{family}MLP" for family in _LIKE_LLAMA)
NORMS = frozenset(f"{family}RMSNorm" for family in (*_LIKE_LLAMA, "GraniteMoe", "Mixtral", "Phi3"))


class _RMSNorm(nn.Module):
    def __init__(self, own: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = own.weight, own.variance_epsilon

    def forward(self, hidden: Tensor) -> Tensor:
        if hidden.device.type != "cpu" or hidden.dtype != torch.float32:
            return functional.rms_norm(hidden, hidden.shape[-1:], self.weight, self.epsilon)
        # torch fuses it only on a GPU. `vector_norm` would be faster here, but its sum is less exact.
        work = hidden.square()
        return torch.mul(hidden, work.mean(-1, keepdim=True).add_(self.epsilon).rsqrt_(), out=work).mul_(self.weight)


class _GatedInPlace(nn.Module):
    def __init__(self, own: Any) -> None:
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = own.gate_proj, own.up_proj, own.down_proj

    def forward(self, hidden: Tensor) -> Tensor:
        gate = functional.silu(self.gate_proj(hidden), inplace=True)
        output: Tensor = self.down_proj(gate.mul_(self.up_proj(hidden)))
        return output


def use_lean_layers(module: nn.Module) -> None:
    for name, child in list(module.named_children()):
        if isinstance(child, NewGELUActivation):
            # transformers spells this activation out in eight passes over its input; torch does it in one.
            setattr(module, name, nn.GELU(approximate="tanh"))
        elif type(child).__name__ in NORMS:
            setattr(module, name, _RMSNorm(child))
        elif type(child).__name__ in GATED and isinstance(child.act_fn, SiLUActivation):
            setattr(module, name, _GatedInPlace(child))
        else:
            use_lean_layers(child)
