"""From the last hidden states of a pass to the logprobs that its reads want."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from curatedecide.backend import Read
from curatedecide_transformers import devices


def wanted_values(
    reads: Sequence[Read], device: torch.device, logprobs: Callable[[Tensor], Tensor]
) -> list[list[float]]:
    """Each read's values, in one transfer from the device. `logprobs` gives a row for each read, at the given ids."""
    ids = sorted({token for read in reads for token in read.wanted})
    columns = {token: column for column, token in enumerate(ids)}
    rows = logprobs(devices.indices(ids, device)).tolist()
    return [[row[columns[token]] for token in read.wanted] for row, read in zip(rows, reads, strict=True)]


def apply_head(
    head: Any, hidden: Tensor, reads: Sequence[Read], finish: Callable[[Tensor], Tensor] = lambda logits: logits
) -> list[list[float]]:
    """Each read's logprobs from its row. The wanted logits are in float32, so that half precision makes no ties."""
    totals = finish(head(hidden).float()).logsumexp(-1, keepdim=True)

    def logprobs(ids: Tensor) -> Tensor:
        bias = None if head.bias is None else head.bias[ids].float()
        return finish(functional.linear(hidden.float(), head.weight[ids].float(), bias)) - totals

    return wanted_values(reads, hidden.device, logprobs)
