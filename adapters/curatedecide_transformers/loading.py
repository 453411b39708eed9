"""Loading weights safely, on the right device and in the right dtype."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from curatedecide import BackendSettings
from curatedecide.backend import fetch_model_file, limit_hub_timeouts
from curatedecide.errors import require_extra

EVERY_DEVICE = "auto"


def choose_device(settings: BackendSettings) -> torch.device:
    if settings.device in (None, EVERY_DEVICE):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return torch.device(str(settings.device))


def choose_dtype(settings: BackendSettings) -> str:
    """float32 on a CPU or an old GPU, where half precision is slower as well as coarser."""
    if settings.dtype:
        return settings.dtype
    is_native = choose_device(settings).type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if is_native else "float32"


def pretrained(auto_class: Any, model: str, **options: Any) -> Any:
    limit_hub_timeouts()
    folder = Path(model).expanduser()
    return auto_class.from_pretrained(folder if folder.is_dir() else model, trust_remote_code=False, **options)


def fetch_optional_files(model: str, *filenames: str) -> None:
    """transformers and sentence-transformers take a file that they cannot fetch to be absent, and use defaults."""
    for filename in filenames:
        fetch_model_file(model, filename)


@contextmanager
def bars_only_in_a_terminal() -> Iterator[None]:
    showed_progress = logging.is_progress_bar_enabled()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if showed_progress:
            logging.enable_progress_bar()


def load_weights(auto_class: Any, model: str, settings: BackendSettings, **options: Any) -> tuple[Any, Any]:
    """The network, ready to run, and transformers' account of which weights it found."""
    if (device := choose_device(settings)).type != "cpu":
        # Each tensor goes from its file to the device, so that the host never holds the whole model.
        require_extra("local", "accelerate")
        options.setdefault("device_map", {"": device})
    # On a GPU, transformers would fetch kernels from the hub and run them, which is remote code too.
    options["use_kernels"] = False
    with bars_only_in_a_terminal():
        dtype = getattr(torch, choose_dtype(settings))
        network, loaded = pretrained(auto_class, model, dtype=dtype, output_loading_info=True, **options)
    return network.eval().requires_grad_(False), loaded


def with_adapter(network: Any, adapter: str) -> Any:
    """Merged into the weights, so that every forward path serves it as it does the base model."""
    require_extra("local", "peft")
    from peft import PeftModel

    folder = Path(adapter).expanduser()
    # PEFT would read the adapter onto the first GPU, wherever the model is.
    adapted = PeftModel.from_pretrained(network, str(folder) if folder.is_dir() else adapter, torch_device="cpu")
    return adapted.merge_and_unload().eval().requires_grad_(False)


def text_part(network: Any) -> Any:
    """A model that also sees images, as a causal model of the same text layers and head."""
    body = network.get_decoder()
    with torch.device("meta"):
        text = AutoModelForCausalLM.from_config(body.config)
    text.config, text.generation_config = body.config, network.generation_config
    text.model, text.lm_head = body, network.lm_head
    return text.eval()
