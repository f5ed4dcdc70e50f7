"""The model folder: all that prediction needs, and nothing that names a patient."""

import json
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from lymph_tf import __version__
from lymph_tf.errors import InputError
from lymph_tf.model.pooling import POOLINGS
from lymph_tf.model.pooling.protocol import Pooling
from lymph_tf.model.rule import Rule
from lymph_tf.model.seen_cases import SeenCases, load_seen_cases
from lymph_tf.settings.schema import Section
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import FeatureKind
from lymph_tf.store.cache import Cache, hash_file, key_of
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.store.provenance import LeftOut, Pretrained

FORMAT = 2
MANIFEST = "manifest.json"
RESTRICTED = "restricted"  # beside a bundle: fine-tuned weights that may not be passed on
_FAMILIARITY, _TRAINED_ON = "familiarity.npz", "trained_on.json"
_NET_SUFFIXES = (".keras", ".xml", ".bin")


@dataclass(frozen=True)
class Net:
    """A Keras file with its checked export beside it."""

    stem: Path
    key: str  # equal for networks that compute the same
    left_out: LeftOut | None = field(default=None, compare=False)  # how to make its files again

    @property
    def keras(self) -> Path:
        return self.stem.with_suffix(".keras")

    @property
    def graph(self) -> Path:
        return self.stem.with_suffix(".xml")

    @classmethod
    def trained(cls, stem: Path) -> "Net":
        """Name a network by its exported weights."""
        return cls(stem, hash_file(stem.with_suffix(".bin")))

    def copy_to(self, stem: Path) -> None:
        for suffix in _NET_SUFFIXES:
            shutil.copyfile(self.stem.with_suffix(suffix), stem.with_suffix(suffix))


class Facts(Section):
    """The manifest, apart from its format number and its list of files."""

    recipe: SettledRecipe
    rule: Rule
    features: FeatureKind
    encoder_key: str | None
    head_key: str
    cases: int
    choice: str = ""  # which of the run's fits this is
    pretrained: Pretrained | None = None

    @property
    def holds_encoder(self) -> bool:
        """Whether the encoder's files are in the bundle."""
        return bool(self.encoder_key) and not (self.pretrained and self.pretrained.left_out)


@dataclass(frozen=True)
class Bundle:
    facts: Facts
    encoder: Net | None  # None if it was trained on feature files
    head: Net
    familiarity: Path
    filter: "Bundle | None" = None  # a learned tile filter's own model
    stored_key: str = ""  # of a loaded bundle; settings added since it was saved must not move it

    @cached_property
    def key(self) -> str:
        """Equal for bundles that give the same answers."""
        return self.stored_key or _key_of_facts(self.facts.model_dump(mode="json"), self.filter)

    @property
    def pooling(self) -> Pooling:
        return POOLINGS[self.facts.rule.pooling]

    @property
    def name(self) -> str:
        pooling = self.facts.rule.pooling
        return f"{self.facts.features.encoder or 'features'} with {pooling}, model {self.key[:8]}"

    def save(self, folder: Path, seen: SeenCases, restricted: Path | None = None) -> None:
        """Write the bundle, with the marks of the cases that it has `seen`."""
        folder.mkdir(parents=True)
        restricted = restricted or folder.parent / RESTRICTED
        if self.encoder and self.facts.holds_encoder:
            self.encoder.copy_to(folder / "encoder")
        elif self.encoder and not self.facts.recipe.model.frozen:
            (restricted / self.encoder.key).mkdir(parents=True, exist_ok=True)
            self.encoder.copy_to(restricted / self.encoder.key / "encoder")
        self.head.copy_to(folder / "head")
        shutil.copyfile(self.familiarity, folder / _FAMILIARITY)
        seen.save(folder / _TRAINED_ON)
        manifest = {
            "format": FORMAT,
            "lymph_tf": __version__,
            **self.facts.model_dump(mode="json"),
            "files": {path.name: hash_file(path) for path in sorted(folder.iterdir())},
        }
        (folder / MANIFEST).write_text(json.dumps(manifest | {"check": key_of(manifest)}, indent=1))
        if self.filter:
            self.filter.save(folder / "filter", SeenCases(), restricted)

    def seen_cases(self) -> SeenCases:
        """Return the marks of its training cases. Only a bundle that was loaded has them."""
        return load_seen_cases(self.familiarity.with_name(_TRAINED_ON), self.head.key)

    @staticmethod
    def find(path: PathLike) -> Path | None:
        """Return the folder of a bundle, given that or the run that holds it."""
        given = absolute(path)
        return next((f for f in (given, given / "model") if (f / MANIFEST).is_file()), None)

    @classmethod
    def load(cls, path: PathLike, restricted: Path | None = None) -> "Bundle":
        """Open and verify a bundle, from its folder or from the run that holds it."""
        given, folder = absolute(path), cls.find(path)
        if not folder:
            raise InputError(
                f"{given}: not a model, as it holds no {MANIFEST}. Give the RUN/model folder "
                "that `lymph-tf train` wrote."
            )
        try:
            stored = _verified_facts(folder)
            facts = Facts.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{folder}: the model is damaged ({cause}). Copy it again.") from error
        restricted = restricted or folder.parent / RESTRICTED
        tile_filter = None
        if facts.recipe.tile.filter_model:
            tile_filter = cls.load(folder / "filter", restricted)
        return cls(
            facts,
            _encoder_of(facts, folder, restricted),
            Net(folder / "head", facts.head_key),
            folder / _FAMILIARITY,
            tile_filter,
            _key_of_facts(stored, tile_filter),
        )


def _encoder_of(facts: Facts, folder: Path, restricted: Path) -> Net | None:
    """Find a stored bundle's encoder: inside it, in the user's cache, or beside it."""
    key, recipe, weights = facts.encoder_key, facts.recipe, facts.pretrained
    if not key:
        return None
    if not weights or not weights.left_out:
        return Net(folder / "encoder", key)
    if recipe.model.frozen:
        left_out = LeftOut(weights, recipe.model, recipe.tile.size, folder)
        return Net(Cache.at().entry("encoders", key) / "encoder", key, left_out)
    stem = restricted / key / "encoder"
    if not all(stem.with_suffix(suffix).is_file() for suffix in _NET_SUFFIXES):
        raise InputError(
            f"{folder}: this model leaves out its fine-tuned {weights.name}, whose licence is "
            f"{weights.licence}. Put the run's folder `{RESTRICTED}` beside it."
        )
    if Net.trained(stem).key != key:
        raise InputError(f"{stem.parent}: the encoder is damaged. Copy it again.")
    return Net(stem, key)


def _key_of_facts(facts: dict[str, Any], tile_filter: Bundle | None) -> str:
    # The encoder's key covers its weights, wherever they came from.
    deciding = {name: value for name, value in facts.items() if name != "pretrained"}
    return key_of(deciding | {"choice": ""}, tile_filter.key if tile_filter else None)


def _verified_facts(folder: Path) -> dict[str, Any]:
    """Check the manifest and every file that it lists, and return its facts as stored."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        number = manifest["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{MANIFEST} cannot be read") from error
    if number > FORMAT:
        raise InputError(
            f"{folder}: the model has format {number}, newer than the format {FORMAT} that "
            f"lymph-tf {__version__} reads. Upgrade lymph-tf."
        )
    if manifest.pop("check") != key_of(manifest):
        raise ValueError(f"{MANIFEST} has changed")
    facts = {name: manifest[name] for name in Facts.model_fields if name in manifest}
    nets = ("encoder", "head") if Facts.model_validate(facts).holds_encoder else ("head",)
    net_files = [net + suffix for net in nets for suffix in _NET_SUFFIXES]
    for name in (_FAMILIARITY, _TRAINED_ON, *net_files):
        if not (folder / name).is_file():
            raise ValueError(f"{name} is missing")
        if hash_file(folder / name) != manifest["files"][name]:
            raise ValueError(f"{name} has changed")
    return facts
