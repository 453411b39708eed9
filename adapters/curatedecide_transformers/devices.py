"""What differs between a CPU and a GPU: the sizes of the work, and how memory is found and filled."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


class Sizes(NamedTuple):
    tokens_per_pass: int
    queries_per_block: int
    keys_per_call: int
    most_slots: int
    padding_beats_calls: bool


# A CPU wants work that stays in its cache. A GPU wants few calls, each large enough to fill it.
CPU = Sizes(1_024, queries_per_block=32, keys_per_call=2_048, most_slots=8_192, padding_beats_calls=False)
GPU = Sizes(16_384, queries_per_block=128, keys_per_call=65_536, most_slots=32_768, padding_beats_calls=True)
CPU_CACHE_BYTES = 1 << 30
# The rest is for a pass's activations, for writing, and for other members.
GPU_CACHE_SHARE = 0.25


def sizes(device: torch.device) -> Sizes:
    return GPU if device.type == "cuda" else CPU


def cache_bytes(device: torch.device) -> int:
    """The most that a cache of keys and values may take now."""
    if device.type != "cuda":
        return CPU_CACHE_BYTES
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(GPU_CACHE_SHARE * (torch.cuda.mem_get_info(device)[0] + unused))


def indices(values: ArrayLike, device: torch.device) -> Tensor:
    """A blocking copy would wait for all the work that the GPU has been given."""
    return torch.from_numpy(np.asarray(values, np.int64)).to(device, non_blocking=True)


def keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block that it has unmapped, counting blocks under 32 MiB.

    Until it has seen such a block, each layer's activations go back to the system and are faulted in again.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def attention_for_any_shape(device: torch.device) -> AbstractContextManager[object]:
    """torch prefers cuDNN's attention on recent GPUs, which builds a plan for each new shape, and ours seldom recur."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
