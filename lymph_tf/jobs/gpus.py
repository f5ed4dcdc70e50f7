"""Finds the GPUs that TensorFlow can really use."""

import logging
import os
import subprocess
import sys
import threading
from functools import cache

from lymph_tf.errors import InputError
from lymph_tf.jobs.process import worker_environment

VISIBLE = "CUDA_VISIBLE_DEVICES"
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # on Linux, and on WSL 2
_NO_LIBRARIES = (
    "an NVIDIA driver is present, but TensorFlow finds no GPU. Usually its CUDA libraries are "
    'missing: in the lymph-tf folder, run pip install ".[gpu]"'
)
_log = logging.getLogger("lymph_tf")
_asking = threading.Lock()


def may_have_gpu() -> bool:
    """Say whether it is worth loading TensorFlow to look."""
    hidden = os.environ.get(VISIBLE) in ("", "-1")
    return not hidden and any(map(os.path.exists, _DRIVER_FILES))


def find_gpus(device: str) -> tuple[str, ...]:
    """List this machine's GPUs that `--device` allows, each as `CUDA_VISIBLE_DEVICES` names it."""
    if device == "cpu":
        return ()
    if not may_have_gpu():
        if device == "gpu":
            raise InputError(
                "--device gpu: no GPU is visible. Use --device cpu, or check the driver and pip "
                'install ".[gpu]".'
            )
        return ()
    with _asking:
        gpus = _ask_tensorflow(os.environ.get(VISIBLE))
    if not gpus:
        if device == "gpu":
            raise InputError(f"--device gpu: {_NO_LIBRARIES}. Or use --device cpu.")
        _warn_once()
    return gpus


@cache
def _warn_once() -> None:
    _log.warning(f"Working on the CPU: {_NO_LIBRARIES}. --device cpu silences this.")


@cache
def _ask_tensorflow(visible: str | None) -> tuple[str, ...]:
    command = [sys.executable, "-P", "-m", "lymph_tf.nets.devices"]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=worker_environment()
    )
    if done.returncode:
        return ()
    count = int(done.stdout.split()[-1])
    if visible is None:
        return tuple(map(str, range(count)))
    return tuple(name.strip() for name in visible.split(","))[:count]
