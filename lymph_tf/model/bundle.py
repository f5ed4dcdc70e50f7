"""The model folder: all that prediction needs, and nothing that names a patient."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from lymph_tf import __version__
from lymph_tf.errors import InputError
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import Section
from lymph_tf.settings.settled import SettledRecipe
from lymph_tf.slides.features import FeatureKind
from lymph_tf.store.cache import hash_file, key_of

FORMAT = 1
MANIFEST = "manifest.json"
_REFERENCE, _TRAINED_ON = "familiarity.npz", "trained_on.json"
_NET_FILES = (".keras", ".xml", ".bin")


@dataclass(frozen=True)
class Net:
    """A Keras file with its checked export beside it."""

    stem: Path
    key: str  # equal for networks that compute the same

    @property
    def keras(self) -> Path:
        return self.stem.with_suffix(".keras")

    @property
    def graph(self) -> Path:
        return self.stem.with_suffix(".xml")

    @classmethod
    def trained(cls, stem: Path) -> "Net":
        return cls(stem, hash_file(stem.with_suffix(".bin")))


class Facts(Section):
    """The manifest, apart from its format number and its list of files."""

    recipe: SettledRecipe
    rule: Rule
    features: FeatureKind
    encoder_key: str | None
    head_key: str
    cases: int
    choice: str = ""  # which fit this is


@dataclass(frozen=True)
class Bundle:
    facts: Facts
    encoder: Net | None  # None if it was trained on feature files
    head: Net
    reference: Path
    filter: "Bundle | None" = None

    @property
    def key(self) -> str:
        return key_of(self.facts.changed(choice=""), self.filter and self.filter.key)

    @property
    def name(self) -> str:
        pooling = self.facts.rule.pooling
        return f"{self.facts.features.encoder or 'features'} with {pooling}, model {self.key[:8]}"

    def save(self, folder: Path, trained_on: Iterable[str]) -> None:
        """`trained_on` holds case ids and file hashes; only salted hashes of them are stored."""
        folder.mkdir(parents=True)
        for name, net in (("encoder", self.encoder), ("head", self.head)):
            for suffix in _NET_FILES if net else ():
                assert net
                shutil.copyfile(net.stem.with_suffix(suffix), folder / f"{name}{suffix}")
        shutil.copyfile(self.reference, folder / _REFERENCE)
        (folder / _TRAINED_ON).write_text(json.dumps(sorted(set(map(self.masked, trained_on)))))
        manifest = {
            "format": FORMAT,
            "lymph_tf": __version__,
            **self.facts.model_dump(mode="json"),
            "files": {path.name: hash_file(path) for path in sorted(folder.iterdir())},
        }
        (folder / MANIFEST).write_text(json.dumps(manifest | {"check": key_of(manifest)}, indent=1))
        if self.filter:
            self.filter.save(folder / "filter", ())

    def masked(self, text: str) -> str:
        return hashlib.blake2b(
            text.encode(errors="replace"), digest_size=12, key=self.head.key.encode()
        ).hexdigest()

    def trained_on(self) -> set[str]:
        return set(json.loads(self.reference.with_name(_TRAINED_ON).read_bytes()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Bundle":
        """From a bundle's folder, or from the run that holds one."""
        given = Path(os.path.abspath(os.path.expanduser(path)))
        folder = next((f for f in (given, given / "model") if (f / MANIFEST).is_file()), None)
        if not folder:
            raise InputError(
                f"{given}: not a model, as it holds no {MANIFEST}. Give the RUN/model folder "
                "that `lymph-tf train` wrote."
            )
        try:
            facts = _verified(folder)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{folder}: the model is damaged ({cause}). Copy it again.") from error
        return cls(
            facts,
            Net(folder / "encoder", facts.encoder_key) if facts.encoder_key else None,
            Net(folder / "head", facts.head_key),
            folder / _REFERENCE,
            cls.load(folder / "filter") if facts.recipe.tile.filter_model else None,
        )


def _verified(folder: Path) -> Facts:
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
    facts = Facts.model_validate({name: manifest[name] for name in Facts.model_fields})
    nets = ("encoder", "head") if facts.encoder_key else ("head",)
    for name in (_REFERENCE, _TRAINED_ON, *(net + suffix for net in nets for suffix in _NET_FILES)):
        if not (folder / name).is_file():
            raise ValueError(f"{name} is missing")
        if hash_file(folder / name) != manifest["files"][name]:
            raise ValueError(f"{name} has changed")
    return facts
