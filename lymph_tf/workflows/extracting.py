"""What `tile` and `embed` share. They differ only in what they store for each slide."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from lymph_tf.cohort.cases import Inputs
from lymph_tf.extraction.encoders import frozen_encoder
from lymph_tf.extraction.extract import Embedding, make_features, make_shards
from lymph_tf.extraction.extracted import by_case, require_some_scale
from lymph_tf.extraction.headers import read_headers, settle_scale
from lymph_tf.inference.tile_filter import load_filter, make_tiling
from lymph_tf.report.listing import Listing
from lymph_tf.report.tables import TILES
from lymph_tf.settings.loading import recipe_text
from lymph_tf.settings.schema import Recipe
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.batch import Batch, open_workspace, tell_notes
from lymph_tf.workflows.options import InputOptions
from lymph_tf.workflows.results import Results

_WRITES = ["cases.csv", "counts.csv", "recipe.yaml", TILES, "previews", "report"]
_FEATURES_GIVEN = "it holds features, not pixels. Give the slide"


def extract(
    name: Literal["tile", "embed"],
    inputs: Inputs,
    out: PathLike,
    recipe: Recipe,
    overwrite: bool,
    options: InputOptions,
) -> Results:
    """Run the verb `name`."""
    space = open_workspace(options)
    output = Output(out, name, [*_WRITES, "features" if name == "embed" else "shards"], overwrite)
    batch = Batch.of(inputs, options, space)
    headers = {}
    if "auto" in (recipe.tile.mpp, recipe.tile.size):
        headers = read_headers(list(batch.fingerprints), recipe.tile, space)
    scaled = settle_scale(recipe, headers.values())
    tiling = make_tiling(scaled.tile, load_filter(scaled.tile))
    embedding = Embedding(tiling, *frozen_encoder(scaled, space)) if name == "embed" else None
    fingerprints = {
        source: replace(fingerprint, error=_FEATURES_GIVEN) if source.is_features else fingerprint
        for source, fingerprint in batch.fingerprints.items()
    }

    def write(staged: Path) -> list[str]:
        if embedding:
            cases = by_case(batch.cases, make_features(fingerprints, embedding, space))
        else:
            cases = by_case(batch.cases, make_shards(fingerprints, tiling, space))
        require_some_scale(cases)
        (staged / "recipe.yaml").write_text(recipe_text(scaled), "utf-8")
        listing = Listing(staged, scaled.tile, embedding.kind if embedding else None)
        listed = space.jobs.all(listing.write_case, cases, "Writing")
        notes = [note for case in listed for note in case.notes]
        tell_notes(notes)
        listing.write_tables(listed, batch.notes + notes)
        return [failure for case in listed for failure in case.failures]

    encoder_key = embedding.encoder.key if embedding and embedding.encoder else None
    failures = batch.produce(output, (tiling.key, encoder_key), write)
    return Results(output.folder, output.folder / "report/index.html", failures)
