"""What `tile` and `embed` share. They differ only in what they store for each slide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from lymph_tf.cohort.cases import Inputs
from lymph_tf.errors import InputError, SlideError
from lymph_tf.extraction.encoders import frozen_encoder
from lymph_tf.extraction.extract import Embedding, make_features, make_shards
from lymph_tf.extraction.extracted import ExtractedCase, by_case
from lymph_tf.extraction.headers import read_headers, settle_scale
from lymph_tf.extraction.tiling import Tiling
from lymph_tf.inference.tile_filter import load_filter, make_tiling
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.report.earlier_rows import TILE_TABLES, add_earlier_tiles, add_sheet_columns
from lymph_tf.report.listing import ListedCase, Listing
from lymph_tf.report.tables import TILES, read_csv
from lymph_tf.report.tile_table import write_tile_tables
from lymph_tf.settings.loading import load_recipe, recipe_text
from lymph_tf.settings.schema import Recipe
from lymph_tf.settings.settled import ScaledRecipe
from lymph_tf.store.names import case_file_name
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.store.record import Record
from lymph_tf.workflows.batch import Batch, open_workspace
from lymph_tf.workflows.growth import Grown, grow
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
    shards: bool = False,
) -> Results:
    """Run the verb `name`. `shards` says whether `tile` keeps the tiles' pixels."""
    space = open_workspace(options)
    output = Output(out, name, [*_WRITES, "features" if name == "embed" else "shards"], overwrite)
    batch = Batch.of(inputs, options, space)
    headers = {}
    if "auto" in (recipe.tile.mpp, recipe.tile.size):
        headers = read_headers(list(batch.fingerprints), recipe.tile, space)
    scaled = settle_scale(recipe, headers.values())
    tiling = make_tiling(scaled.tile, load_filter(scaled.tile))
    embedding = Embedding(tiling, *frozen_encoder(scaled, space)) if name == "embed" else None
    failures = grow(batch, output, _Extracting(scaled, tiling, embedding, shards, space), space)
    return Results(output.folder, output.folder / "report/index.html", failures)


@dataclass(frozen=True)
class _Extracting:
    """The steps of `tile` and `embed`, as `growth.Verb` describes them."""

    recipe: ScaledRecipe
    tiling: Tiling
    embedding: Embedding | None  # None for `tile`
    shards: bool
    space: Workspace
    tables = TILE_TABLES
    follows_predictions = False

    @property
    def settings(self) -> object:
        encoder = self.embedding.encoder if self.embedding else None
        return self.tiling.key, encoder.key if encoder else None, self.shards

    def extract(self, batch: Batch) -> list[ExtractedCase]:
        fingerprints = {
            source: replace(own, error=_FEATURES_GIVEN) if source.is_features else own
            for source, own in batch.fingerprints.items()
        }
        if self.embedding:
            return by_case(batch.cases, make_features(fingerprints, self.embedding, self.space))
        return by_case(batch.cases, make_shards(fingerprints, self.tiling, self.space, self.shards))

    def summarise(self, staged: Path, cases: Sequence[ExtractedCase]) -> list[ListedCase]:
        listing = self._listing(staged)
        results = self.space.jobs.map(listing.write_case, cases, "Writing")
        listed = [
            listing.write_case(case.failed(result)) if isinstance(result, SlideError) else result
            for case, result in zip(cases, results, strict=True)
        ]
        write_tile_tables(staged, (case_file_name(case.id) for case in cases))
        return listed

    def restore(self, stored: Mapping[str, Any]) -> ListedCase:
        return ListedCase(**stored)

    def write(self, staged: Path, grown: Grown[ListedCase]) -> None:
        (staged / "recipe.yaml").write_text(recipe_text(self.recipe), "utf-8")
        self._listing(staged).write_tables(grown.summaries, grown.notes)
        add_sheet_columns(staged / "cases.csv", grown.cases)
        add_earlier_tiles(staged, grown.folder, grown.reused)

    def adopts(self, record: Record, folder: Path, case_ids: set[str]) -> bool:
        if not self.embedding and not self.shards:
            return False  # that version always wrote shards
        try:
            recipe, table = load_recipe(folder / "recipe.yaml"), read_csv(folder / "cases.csv")
        except InputError:
            return False
        has_scale = (recipe.tile.mpp, recipe.tile.size) == self.recipe.tile.scale
        has_encoder = not self.embedding or recipe.model == self.recipe.model
        return has_scale and has_encoder and case_ids.issuperset(table.get("case_id", ()))

    def _listing(self, staged: Path) -> Listing:
        kind = self.embedding.kind if self.embedding else None
        return Listing(staged, self.recipe.tile, kind, self.shards)
