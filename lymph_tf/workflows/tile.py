"""From slides to TFRecord shards, with previews of what was kept."""

from dataclasses import replace
from pathlib import Path

from lymph_tf.cohort.cases import Inputs
from lymph_tf.extraction.encoders import frozen_encoder
from lymph_tf.extraction.extract import make_features, make_shards, require_some_scale
from lymph_tf.extraction.headers import read_headers, settle_scale
from lymph_tf.extraction.tiling import Reading
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.report.case_files import name_rows
from lymph_tf.report.listing import write_listing
from lymph_tf.report.tables import TILES
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe, recipe_text
from lymph_tf.settings.schema import Recipe
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.batch import Batch, tell_notes
from lymph_tf.workflows.results import Results

_WRITES = ["cases.csv", "counts.csv", "recipe.yaml", TILES, "previews", "report"]
_FEATURES_GIVEN = "it holds features, not pixels. Give the slide"


def tile(
    inputs: Inputs,
    out: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    mpp: float | None = None,
    overwrite: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Results:
    """Write one shard and one preview for each slide, and the count of tiles by reason."""
    space = Workspace.of(cache, workers, device, scheduler)
    return extract("tile", inputs, out, load_recipe(recipe, set), mpp, overwrite, space)


def extract(
    verb: str,
    inputs: Inputs,
    out: PathLike,
    recipe: Recipe,
    mpp: float | None,
    overwrite: bool,
    space: Workspace,
) -> Results:
    """`tile` and `embed` differ only in what they store for each slide."""
    embeds = verb == "embed"
    output = Output(out, verb, [*_WRITES, "features" if embeds else "shards"], overwrite)
    batch = Batch.take(inputs, mpp, space)
    headers = {}
    if "auto" in (recipe.tile.mpp, recipe.tile.size):
        headers = read_headers(list(batch.prints), recipe.tile, space)
    recipe = settle_scale(recipe, list(headers.values()))
    reading = Reading.of(recipe.tile)
    encoder, kind = frozen_encoder(recipe, space) if embeds else (None, None)
    prints = {
        source: replace(found, error=_FEATURES_GIVEN) if source.is_features else found
        for source, found in batch.prints.items()
    }

    def write(staged: Path) -> list[str]:
        rows = (
            make_features(prints, reading, encoder, kind, space)
            if kind
            else make_shards(prints, reading, space)
        )
        require_some_scale(rows.values())
        (staged / "recipe.yaml").write_text(recipe_text(recipe), "utf-8")
        notes = list(batch.notes)
        failures = write_listing(
            staged, name_rows(batch.cases, rows), recipe.tile, kind, notes, space
        )
        tell_notes(notes[len(batch.notes) :])
        return failures

    failures = batch.produce(output, (reading.key, encoder and encoder.key), write)
    return Results(output.folder, output.folder / "report/index.html", failures)
