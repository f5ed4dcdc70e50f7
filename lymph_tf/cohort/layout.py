"""What a user says about their inputs, beyond the paths themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from lymph_tf.errors import InputError
from lymph_tf.settings.schema import MAX_MPP, MIN_MPP
from lymph_tf.store.paths import PathLike


@dataclass(frozen=True)
class Layout:
    """How sheets and folders become cases. Each field is the option of the same name."""

    mpp: float | None = None
    label_column: str | None = None
    id_column: str | None = None
    slides: PathLike | None = None
    slide_table: PathLike | None = None
    group_by: str | None = None
    rows_are_patients: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Layout":
        """Pick the layout out of a verb's options."""
        names = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in options.items() if name in names})

    def __post_init__(self) -> None:
        if self.mpp is not None and not MIN_MPP <= self.mpp <= MAX_MPP:
            raise InputError(
                f"--mpp {self.mpp:g} is implausible. Give µm/px, {MIN_MPP} to {MAX_MPP:g}."
            )

    @property
    def slides_are_apart(self) -> bool:
        """Whether the sheet is a clinical table, whose slides are found elsewhere."""
        return bool(self.slides or self.slide_table)
