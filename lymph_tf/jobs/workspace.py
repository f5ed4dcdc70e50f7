"""Where work happens: the cache, the workers, and the device, which alone can change a result."""

from dataclasses import dataclass

from lymph_tf.errors import InputError
from lymph_tf.jobs.gpus import find_gpus
from lymph_tf.jobs.pool import Jobs
from lymph_tf.store.cache import Cache
from lymph_tf.store.paths import PathLike


@dataclass(frozen=True)
class Workspace:
    cache: Cache
    jobs: Jobs

    @property
    def on_gpu(self) -> bool:
        """Whether networks run on a GPU on this machine."""
        return bool(self.jobs.gpus)

    def with_network(self, memory: int) -> "Workspace":
        """Return the workspace for tasks whose networks take `memory` bytes in each worker."""
        return Workspace(self.cache, self.jobs.with_network(memory))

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
        if name == "gpu" and not scheduler:
            find_gpus(name)  # raises now, and not after hours on the CPU
        return cls(Cache.at(cache), Jobs(workers, scheduler, name))
