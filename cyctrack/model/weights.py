"""Weight files: safetensors, with the architecture and the file's history in its metadata."""

import hashlib
import json
from functools import lru_cache
from importlib import resources
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from cyctrack.errors import InputError, describe_invalid
from cyctrack.files import atomic_path
from cyctrack.model.config import ModelConfig
from cyctrack.model.devices import choose_device
from cyctrack.model.network import Network

FORMAT_VERSION = 1
SHIPPED = "cyctrack.safetensors"
WeightsLike = str | Path | Network | None


def shipped_weights() -> Path:
    """The weights inside the package; in a source checkout, those in `weights/`."""
    package = Path(str(resources.files("cyctrack")))
    installed = package / "weights" / SHIPPED
    return installed if installed.exists() else package.parent / "weights" / SHIPPED


def write_tensors(path: Path, tensors: dict[str, Tensor], kind: str, **details: Any) -> None:
    """Atomically write a versioned file of `kind`, with JSON-ready `details`."""
    header = {"kind": kind, "format_version": FORMAT_VERSION, **details}
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic_path(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(plain, {"cyctrack": json.dumps(header)}))


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and details of a file from `write_tensors`. Nothing in it is ever run."""
    if not path.is_file():
        raise InputError(f"{path}: no such {kind} file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["cyctrack"])
            found, version = header["kind"], int(header["format_version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(f"{path}: not a cyctrack {kind} file, or a damaged one") from None
    if found != kind:
        raise InputError(f"{path}: this is a {found} file, not a {kind} file")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: format {version} is from a newer cyctrack; upgrade to read it")
    return tensors, header


def save_weights(network: Network, path: Path, history: list[dict[str, Any]]) -> None:
    """Store `network` in half precision. `history` has one entry per training run behind it."""
    tensors = {name: tensor.half() for name, tensor in network.state_dict().items()}
    write_tensors(path, tensors, "weights", model=network.config.model_dump(), history=history)


def fingerprint(network: Network) -> str:
    """A digest of the weights, for telling whether stored results came from them."""
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().float().numpy().tobytes())
    return digest.hexdigest()


def load_weights(path: str | Path | None = None, device: torch.device | None = None) -> Network:
    """Build the network that a weights file describes; by default, the shipped one."""
    path = shipped_weights() if path is None else Path(path)
    tensors, header = read_tensors(path, "weights")
    try:
        network = Network(ModelConfig.model_validate(header.get("model")))
        network.load_state_dict(tensors)
    except ValidationError as error:
        raise InputError(f"{path}: bad architecture: {describe_invalid(error)}") from None
    except RuntimeError:
        raise InputError(f"{path}: its tensors do not fit the architecture it states") from None
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path}: some weights are not finite numbers")
    return network.to(device).eval().requires_grad_(False)


@lru_cache(maxsize=1)
def _shipped_network(device: torch.device) -> Network:
    return load_weights(None, device)


def as_network(weights: WeightsLike, device: str | None) -> Network:
    """The network that a library call names. One that is already loaded stays on its device."""
    if weights is None:
        return _shipped_network(choose_device(device))
    return weights if isinstance(weights, Network) else load_weights(weights, choose_device(device))
