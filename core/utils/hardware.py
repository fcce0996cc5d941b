"""Hardware detection, without importing TensorFlow where possible."""

import os
import shutil
from functools import cache
from pathlib import Path

_BFLOAT16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}


@cache
def count_usable_cores() -> int:
    """Count the cores that the CPU affinity and a container's quota allow this process."""
    from loky import cpu_count

    return min(cpu_count(), _count_visible_cores())


def get_core_quota() -> int:
    """Return the number of usable cores if a quota limits it, else 0.

    Native libraries size their thread pools by the visible cores, and ignore the quota.
    """
    usable_core_count = count_usable_cores()
    return usable_core_count if usable_core_count < _count_visible_cores() else 0


@cache
def has_gpu() -> bool:
    """Return whether TensorFlow has a GPU. Without a driver, its slow import is skipped."""
    if not shutil.which("nvidia-smi"):
        return False
    from .framework import tf

    return bool(tf.config.list_physical_devices("GPU"))


def has_cpu_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions. Emulation is slower than float32."""
    cpuinfo_path = Path("/proc/cpuinfo")
    if not cpuinfo_path.exists():
        return False
    return not _BFLOAT16_CPU_FLAGS.isdisjoint(cpuinfo_path.read_text().split())


def _count_visible_cores() -> int:
    return os.process_cpu_count() or 1
