"""Every recipe key, with its limits. `recipes/default.yaml` explains each one."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

# Finer than oil immersion or coarser than a 1x objective is a screen or print resolution.
MIN_MPP, MAX_MPP = 0.05, 10.0

# Haematoxylin and eosin vectors with their 99th-percentile concentrations (Macenko), and the
# mean and standard deviation of a lymph node section in OpenCV's 8-bit Lab (Reinhard).
STAIN_TARGETS = {
    "none": (),
    "macenko": (0.5626, 0.7201, 0.4062, 0.2159, 0.8012, 0.5581, 1.9705, 1.0308),
    "reinhard": (150.0, 155.0, 105.0, 45.0, 9.0, 9.0),
}

PoolingName = Literal["mean", "vote", "top", "attention"]

_T = TypeVar("_T")


def _word(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _no_stain(value: Any) -> Any:
    return "none" if _word(value) in ("off", "no", "false", "null", "", None, False) else value


def _optional(value: Any) -> Any:
    return None if _word(value) in ("", "null", "none", "~") else value


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")] if _optional(value) else []
    return value


Word = Annotated[_T, BeforeValidator(_word)]
OrAuto = Annotated[_T | Literal["auto"], BeforeValidator(_lower)]
OrNone = Annotated[_T | None, BeforeValidator(_optional)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Side = Annotated[int, Field(ge=32, le=2048)]
Rate = Annotated[float, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    def changed(self, **values: Any) -> Self:
        """Return a copy with some values replaced."""
        return self.model_copy(update=values)


class TileSettings(Section):
    mpp: OrAuto[Annotated[float, Field(ge=MIN_MPP, le=64)]] = "auto"
    size: OrAuto[Side] = "auto"
    max_enlargement: float = Field(default=1.5, ge=1, le=32)
    min_tissue: Share = 0.25
    min_cover: float = Field(default=0.85, ge=0.1, le=1)
    colour: Word[Literal["srgb", "device"]] = "srgb"
    artifacts: bool = True
    min_nuclei: int = Field(default=0, ge=0)
    stain: Annotated[Word[Literal["none", "macenko", "reinhard"]], BeforeValidator(_no_stain)] = (
        "none"
    )
    stain_target: Annotated[tuple[float, ...], BeforeValidator(_listed)] = ()
    include: Names = ()
    exclude: Names = ("Ignore*",)
    filter_model: OrNone[str] = None
    filter_keep: Names = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.filter_model) != bool(self.filter_keep):
            raise ValueError("give filter_model and filter_keep together")
        needed = len(STAIN_TARGETS[self.stain])
        if needed and len(self.stain_target) not in (0, needed):
            raise ValueError(f"stain_target needs {needed} numbers for {self.stain}")
        return self


class AttentionSettings(Section):
    branches: Word[Literal["per_class", "shared"]] = "per_class"
    projection: int = Field(default=512, ge=1, le=8192)
    width: int = Field(default=256, ge=1, le=8192)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    instance_loss: float = Field(default=0.0, ge=0, lt=1)


class ModelSettings(Section):
    backbone: str = "convnext_short"
    weights: str = "imagenet"
    input: Word[Literal["auto", "pretrained", "cohort", "grey", "negative"]] = "auto"
    input_size: OrAuto[Side] = "auto"
    features: Word[Literal["auto", "last", "stages", "spread"]] = "auto"
    frozen: bool = True
    pooling: Word[Literal["auto", PoolingName]] = "auto"
    attention: AttentionSettings = AttentionSettings()

    @property
    def classifies_tiles(self) -> bool:
        """Whether the head is trained on single tiles, and not on whole bags of them."""
        return self.pooling != "attention"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.classifies_tiles and not self.frozen:
            raise ValueError("attention pools fixed features, so it needs frozen: true")
        if self.frozen and self.input == "cohort":
            raise ValueError("a frozen encoder needs input: pretrained, grey or negative")
        return self


class AugmentSettings(Section):
    flips: bool = False
    rotation: float = Field(default=0.0, ge=0, le=180)
    scale: float = Field(default=0.0, ge=0, le=0.5)
    stain: float = Field(default=0.0, ge=0, le=0.9)
    colour: float = Field(default=0.0, ge=0, le=0.5)
    blur: float = Field(default=0.0, ge=0, le=5)


class TrainSettings(Section):
    epochs: Count = 20
    batch_size: Count | dict[str, Count] = 32
    learning_rate: Rate | dict[str, Rate] = 1e-4
    schedule: Word[Literal["constant", "cosine"]] = "constant"
    optimizer: Word[Literal["sgd", "adam", "adamw"]] = "adamw"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    keep: Word[Literal["last", "best_accuracy", "best_loss"]] = "best_loss"
    patience: OrNone[Count] = None
    shrinkage: OrAuto[Rate] = "auto"
    balance: bool = True
    max_tiles_per_case: OrNone[OrAuto[Count]] = "auto"
    sample: Annotated[Count | Literal["auto", "all"], BeforeValidator(_lower)] = "auto"
    views: int = Field(default=0, ge=0, le=32)
    augment: AugmentSettings = AugmentSettings()


class SplitSettings(Section):
    folds: OrAuto[Annotated[int, Field(ge=1, le=100)]] = "auto"
    method: Word[Literal["kfold", "holdout"]] = "kfold"
    test: float = Field(default=0.2, gt=0, le=0.8)
    validation: OrAuto[Annotated[float, Field(gt=0, le=0.5)]] = "auto"
    by: Word[Literal["auto", "case", "site"]] = "auto"
    leaks: bool = False


class DecisionSettings(Section):
    merge: dict[str, Names] = {}
    calibrate: bool = True
    patch_threshold: OrAuto[Share] = 0.0
    case_threshold: OrAuto[Share] = "auto"
    max_error: float = Field(default=0.1, gt=0, lt=1)
    min_tiles: OrAuto[Count] = "auto"
    triage_class: OrNone[str] = None
    triage_sensitivity: float = Field(default=0.95, gt=0, le=1)


class Recipe(Section):
    description: str = ""
    seed: int = Field(default=0, ge=0, lt=2**31)
    tile: TileSettings = TileSettings()
    model: ModelSettings = ModelSettings()
    train: TrainSettings = TrainSettings()
    split: SplitSettings = SplitSettings()
    decision: DecisionSettings = DecisionSettings()

    @property
    def linear_probe(self) -> bool:
        """A linear classifier on frozen features: solved directly, with no epochs."""
        return self.model.frozen and self.model.classifies_tiles

    @property
    def batch_size(self) -> int:
        return self._for_backbone(self.train.batch_size)

    @property
    def learning_rate(self) -> float:
        return self._for_backbone(self.train.learning_rate)

    def _for_backbone(self, value: _T | dict[str, _T]) -> _T:
        if not isinstance(value, dict):
            return value
        return value[self.model.backbone if self.model.backbone in value else "other"]

    @model_validator(mode="after")
    def _tables_are_complete(self) -> Self:
        for table in (self.train.batch_size, self.train.learning_rate):
            if isinstance(table, dict) and "other" not in table:
                raise ValueError("a table of values by backbone needs an entry named 'other'")
        return self
