"""Classify lymphoma on H&E slides. For research, not diagnosis.

Each verb of the command line is a function here. Names are imported on first use, so that
`import lymph_tf` is quick and loads no TensorFlow.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

# OpenVINO reports its use as soon as it is imported, unless these are set first.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", HF_HUB_DISABLE_TELEMETRY="1")

__version__ = "0.1.0"

_VERBS = """
    adapt benchmark cache check compare demo embed evaluate explain fetch nuclei predict recipes
    reviews sweep tile train view
"""
_HOMES = {verb: f"workflows.{verb}" for verb in _VERBS.split()} | {
    "AttentionMIL": "nets.attention",
    "GatedAttention": "nets.attention",
    "InputError": "errors",
    "Workbench": "viewer.server",
    "backbone": "nets.encoder",
    "count_nuclei": "slides.filters.cellularity",
    "draw_slide": "slides.synthetic",
    "foundation_models": "workflows.recipes",
    "load_keras": "nets.classifier",
    "load_recipe": "settings.loading",
    "read_tiles": "workflows.read_tiles",
    "tile_dataset": "nets.pipeline",
}
__all__ = [
    "AttentionMIL",
    "GatedAttention",
    "InputError",
    "Workbench",
    "adapt",
    "backbone",
    "benchmark",
    "cache",
    "check",
    "compare",
    "count_nuclei",
    "demo",
    "draw_slide",
    "embed",
    "evaluate",
    "explain",
    "fetch",
    "foundation_models",
    "load_keras",
    "load_recipe",
    "nuclei",
    "predict",
    "read_tiles",
    "recipes",
    "reviews",
    "sweep",
    "tile",
    "tile_dataset",
    "train",
    "view",
]

if TYPE_CHECKING:
    from lymph_tf.errors import InputError
    from lymph_tf.nets.attention import AttentionMIL, GatedAttention
    from lymph_tf.nets.classifier import load_keras
    from lymph_tf.nets.encoder import backbone
    from lymph_tf.nets.pipeline import tile_dataset
    from lymph_tf.settings.loading import load_recipe
    from lymph_tf.slides.filters.cellularity import count_nuclei
    from lymph_tf.slides.synthetic import draw_slide
    from lymph_tf.viewer.server import Workbench
    from lymph_tf.workflows.adapt import adapt
    from lymph_tf.workflows.benchmark import benchmark
    from lymph_tf.workflows.cache import cache
    from lymph_tf.workflows.check import check
    from lymph_tf.workflows.compare import compare
    from lymph_tf.workflows.demo import demo
    from lymph_tf.workflows.embed import embed
    from lymph_tf.workflows.evaluate import evaluate
    from lymph_tf.workflows.explain import explain
    from lymph_tf.workflows.fetch import fetch
    from lymph_tf.workflows.nuclei import nuclei
    from lymph_tf.workflows.predict import predict
    from lymph_tf.workflows.read_tiles import read_tiles
    from lymph_tf.workflows.recipes import foundation_models, recipes
    from lymph_tf.workflows.reviews import reviews
    from lymph_tf.workflows.sweep import sweep
    from lymph_tf.workflows.tile import tile
    from lymph_tf.workflows.train import train
    from lymph_tf.workflows.view import view


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lymph_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lymph_tf.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
