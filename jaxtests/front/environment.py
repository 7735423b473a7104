"""This machine as jaxtests sees it: its devices, its precision and its packages."""

import collections
import importlib.metadata
import platform as system
import shutil
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np

from jaxtests import __version__
from jaxtests.base.engine import cores
from jaxtests.support.errors import InputError, unknown
from jaxtests.support.tables import Table

_DEVICES = ("cpu", "gpu")
_PACKAGES = ("jax", "jaxlib", "numpy", "scipy", "equinox", "optax", "pandas", "distributed")


def versions() -> dict[str, str]:
    installed = {
        name: found.version
        for name in _PACKAGES
        for found in [*importlib.metadata.distributions(name=name)][:1]
    }
    return {"jaxtests": __version__, "python": system.python_version(), **installed}


def check_name(device: Any) -> None:
    if device not in (None, *_DEVICES):
        raise InputError(unknown("device", device, _DEVICES))


def using(device: str | None, where: str = "this machine") -> AbstractContextManager:
    """Run on "cpu" or "gpu", or where JAX would."""
    check_name(device)
    if device is None:
        return nullcontext()
    try:
        jax.local_devices(backend=device)
    except RuntimeError:
        raise InputError(
            f"the device {device} was asked for, but JAX finds none on {where}. `jaxtests doctor` "
            "there shows what it finds."
        ) from None
    return jax.default_device(device)


def describe(devices: list[Any]) -> str:
    if devices[0].platform == "cpu":
        return f"{cores()} CPU core{'s' * (cores() > 1)}"
    counts = collections.Counter(device.device_kind for device in devices)
    return ", ".join(kind if count == 1 else f"{count} x {kind}" for kind, count in counts.items())


def examination() -> Table:
    """What `jaxtests doctor` prints."""
    found = jax.local_devices()
    memory = [(device.memory_stats() or {}).get("bytes_limit") for device in found]
    columns = {
        "device": [str(device) for device in found],
        "kind": [describe([device]) for device in found],
        "usable memory": [f"{size / 2**30:.1f} GiB" if size else "-" for size in memory],
        "precision": [_precision(device) for device in found],
    }
    notes = []
    if found[0].platform == "cpu" and shutil.which("nvidia-smi"):
        notes.append(
            "This machine has NVIDIA's driver, but JAX uses no GPU. Install jaxtests with its cuda "
            "extra, and check that JAX_PLATFORMS and CUDA_VISIBLE_DEVICES hide none."
        )
    if folder := jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        notes.append(f"The command keeps compiled code in {folder}")
    packages = versions()
    packages.setdefault("distributed", "not installed; clusters need it")
    listed = Table("Versions", {"package": list(packages), "version": list(packages.values())})
    return Table(f"Devices, on {system.platform(terse=True)}", columns, notes, [listed])


def _precision(device: Any) -> str:
    """By a sum that float32 would round away."""
    small = jax.device_put(np.float64(2.0**-50), device)
    return "float64" if float(small + 1.0) > 1.0 else "float32: results would be wrong"
