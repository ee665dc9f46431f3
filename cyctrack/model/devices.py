"""Choosing a device and its arithmetic."""

import copy
import os
from functools import cache
from typing import TypeVar

import torch
from torch import nn

from cyctrack.errors import InputError

Module = TypeVar("Module", bound=nn.Module)


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else CUDA, an Apple GPU or the CPU, whichever is present first."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name is None:
        name = next(kind for kind, available in present.items() if available)
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"unknown device '{name}': use cpu, cuda, cuda:N or mps") from None
    if not present.get(device.type):
        raise InputError(f"device '{name}' is not available to this install of torch")
    if device.type == "cuda":
        index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
        if index >= torch.cuda.device_count():
            raise InputError(f"device 'cuda:{index}' does not exist on this machine")
        return torch.device("cuda", index)
    return device


@cache
def _has_bfloat16(kind: str) -> bool:
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Autocast to bfloat16 where the hardware has it; emulating it is slower than float32."""
    return torch.autocast(
        device.type, torch.bfloat16, enabled=enabled and _has_bfloat16(device.type)
    )


def for_inference(module: Module) -> Module:
    """A faster copy, to run under `mixed_precision` only, and without gradients."""
    module = copy.deepcopy(module)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and _has_bfloat16(layer.weight.device.type):
            layer.bfloat16()  # once, instead of on every call
    return module
