"""Where work happens: the cache, the workers and the device. None of it changes a result."""

import os
from dataclasses import dataclass

from lymph_tf.errors import InputError
from lymph_tf.jobs.pool import Jobs
from lymph_tf.store.cache import Cache
from lymph_tf.store.paths import PathLike

DEVICE_VARIABLE = "LYMPH_TF_DEVICE"
NO_GPU = 'no GPU is visible. Use --device cpu, or check the driver and pip install ".[gpu]".'


def may_have_gpu() -> bool:
    """Whether it is worth loading TensorFlow to look."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))


@dataclass(frozen=True)
class Workspace:
    cache: Cache
    jobs: Jobs
    on_gpu: bool

    @classmethod
    def of(
        cls,
        cache: PathLike | None = None,
        workers: int | None = None,
        device: str = "auto",
        scheduler: str | None = None,
    ) -> "Workspace":
        name = device.strip().lower().replace("cuda", "gpu")
        if name not in ("auto", "cpu", "gpu"):
            raise InputError(
                f"--device {device}: give auto, cpu or gpu. CUDA_VISIBLE_DEVICES picks among GPUs."
            )
        if name == "gpu" and not scheduler and not may_have_gpu():
            raise InputError(f"--device gpu: {NO_GPU}")
        variables = {"auto": {}, "cpu": {"CUDA_VISIBLE_DEVICES": "-1"}}.get(
            name, {DEVICE_VARIABLE: name}
        )
        return cls(
            Cache.at(cache), Jobs(workers, scheduler, variables), name != "cpu" and may_have_gpu()
        )
