"""Latency by the non-Hodgkin study's protocol, and throughput."""

import itertools
import os
import platform
import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lymph_tf.errors import InputError
from lymph_tf.extraction.encoders import Encoder, frozen_encoder, restored, run_encoder
from lymph_tf.extraction.headers import settle_scale
from lymph_tf.jobs.limits import cores
from lymph_tf.jobs.pool import Jobs
from lymph_tf.jobs.process import stop_idle
from lymph_tf.jobs.worker import tell, threads
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle, Net
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.foundation import FOUNDATION_MODELS
from lymph_tf.settings.loading import load_recipe
from lymph_tf.store.paths import PathLike

# With one thread, TensorFlow's oneDNN kernels are hundreds of times slower than its own.
_ONE_THREAD = {
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}
_WARM_UP = 5


class _Trial(NamedTuple):
    net: Net
    size: int
    steps: int
    keras: bool = False


def benchmark(
    model: PathLike, *, steps: int = 1000, workers: int | None = None, device: str = "auto"
) -> dict[str, Any]:
    """Time an encoder on random patches, in Keras and exported.

    Args:
        model: A bundle's folder, or a backbone's name.
        steps: How many single patches to time.
        workers: The cores for the throughput; all by default.
        device: `auto`, `cpu` or `gpu`.
    """
    if steps < 1:
        raise InputError(f"--steps {steps}: give 1 or more.")
    space = Workspace.of(None, workers, device)
    name, net, size = _network(model, space)
    trial = _Trial(net, size, steps)
    for_keras = space.jobs if space.on_gpu else Jobs(1, device="cpu", variables=_ONE_THREAD)
    keras, gpu = for_keras.all(_latency, [trial._replace(keras=True)], "Timing Keras")[0]
    stop_idle()
    exported, _ = Jobs(1, device="cpu").all(_latency, [trial], "Timing the export")[0]
    rate, used = space.jobs.all(_throughput, [trial], "Timing throughput")[0]
    return {
        "model": name,
        "tile_px": size,
        "steps": steps,
        "cpu": _processor(),
        "cores": cores(),
        "gpu": gpu,
        "keras_latency_ms": keras,
        "exported_latency_ms": exported,
        "speedup": keras / exported,
        "tiles_per_second": rate,
        "throughput_threads": used,
    }


def _network(model: PathLike, space: Workspace) -> tuple[str, Net, int]:
    name = os.fspath(model).lower().replace("-", "_")
    names = [*BACKBONES, *FOUNDATION_MODELS]
    if name in names and not Path(model).exists():
        size = 224
        if name in BACKBONES:
            size = BACKBONES[name].input_size or size
        # Speed does not depend on the weights, so none are downloaded.
        chosen = {"model.backbone": name, "model.weights": "random", "tile.size": size}
        recipe = settle_scale(load_recipe("nhl-efficientnet", chosen), [])
        return name, frozen_encoder(recipe, space)[0], size
    if not Path(model).expanduser().exists():
        raise InputError(f"{model}: no such model. Give a bundle, or one of: {', '.join(names)}.")
    bundle = Bundle.load(model)
    if not bundle.encoder:
        raise InputError(
            f"{model}: was trained on feature files, so it has no encoder to time. Give another."
        )
    return bundle.name, restored(bundle.encoder), bundle.facts.recipe.tile.scale.size


def _patch(size: int) -> Any:
    return np.random.default_rng(0).integers(0, 256, (size, size, 3), np.uint8)


def _latency(trial: _Trial) -> tuple[float, str | None]:
    """Time batches of one. Return the median milliseconds, and the GPU's name if one was used."""
    encoder: Encoder
    gpu, patch, seconds = None, _patch(trial.size), []
    if trial.keras:
        from lymph_tf.nets.inference import KerasEncoder, gpu_name, has_gpu

        encoder, gpu = KerasEncoder(trial.net.keras), gpu_name() if has_gpu() else None
    else:
        encoder = run_encoder(trial.net)
    for step in range(_WARM_UP + trial.steps):
        start = time.perf_counter()
        list(encoder.stream([patch]))
        seconds.append(time.perf_counter() - start)
        tell(step / (_WARM_UP + trial.steps))
    return 1000 * float(np.median(seconds[_WARM_UP:])), gpu


def _throughput(trial: _Trial) -> tuple[float, int]:
    count, patch = max(64, trial.steps // 4), _patch(trial.size)
    encoder = run_encoder(trial.net, 10**6)
    list(encoder.stream(itertools.repeat(patch, 64)))
    start = time.perf_counter()
    list(encoder.stream(itertools.repeat(patch, count)))
    return count / (time.perf_counter() - start), threads()


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
