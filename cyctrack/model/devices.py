"""Choosing a device and its arithmetic."""

import copy
import os
import re
from functools import cache

import torch
from torch import nn

from cyctrack.errors import InputError
from cyctrack.model.integers import has_integer_kernels, use_integers


def _has_kernels(index: int) -> bool:
    """Whether this build of torch can run on a CUDA card.

    Machine code (`sm_86`) runs on later cards of its major version, and PTX (`compute_86`) on all
    later cards. With an `a`, either is for that one version.
    """
    card = torch.cuda.get_device_capability(index)
    for target in torch.cuda.get_arch_list():
        if found := re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", target):
            built = int(found[2]), int(found[3])
            portable = found[1] == "compute" and not found[4]
            if built == card or (
                built < card and found[4] != "a" and (portable or built[0] == card[0])
            ):
                return True
    return False


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else a CUDA card that torch has kernels for, or else the CPU.

    Apple's and AMD's GPUs are used only when named, because cyctrack has never been run on them.
    """
    try:
        device = torch.device(name or "cuda")
    except RuntimeError:
        raise InputError(f"unknown device '{name}': use cpu, cuda, cuda:N or mps") from None
    if name is None and (torch.version.hip or not torch.cuda.is_available()):
        return torch.device("cpu")
    present = {"cuda": torch.cuda, "mps": torch.backends.mps}
    if device.type != "cpu" and not (
        device.type in present and present[device.type].is_available()
    ):
        raise InputError(f"device '{name}' is not available to this install of torch")
    if device.type != "cuda":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise InputError(f"device 'cuda:{index}' does not exist on this machine")
    if torch.version.hip or _has_kernels(index):
        return torch.device("cuda", index)
    if name is None:
        return torch.device("cpu")
    raise InputError(
        f"device 'cuda:{index}': this build of torch has no kernels for that card; "
        "install one that has, or use --device cpu"
    )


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


def for_inference[Module: nn.Module](module: Module, *, integers: bool = False) -> Module:
    """A faster copy, without gradients. Its convolutions run under `mixed_precision` only.

    Linear layers stay in float32, which is quicker for the few rows that they get. Without
    bfloat16, `integers` allows eight bits.
    """
    module = copy.deepcopy(module).requires_grad_(False)
    kind = next(module.parameters()).device.type
    if _has_bfloat16(kind):
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d):
                layer.bfloat16()  # once, instead of on every call
    elif integers and kind == "cpu" and has_integer_kernels():
        use_integers(module)
    return module
