"""What one reviewer is shown of the cases, and how their verdict is recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from lymph_tf.cohort.spelling import fold_text
from lymph_tf.errors import InputError
from lymph_tf.report.case_record import CaseRecord
from lymph_tf.report.percentages import percent_beside
from lymph_tf.report.slide_record import SlideRecord
from lymph_tf.viewer.cases import StoredCase
from lymph_tf.viewer.desk import Desk
from lymph_tf.viewer.history import is_of_case, is_same_tissue
from lymph_tf.viewer.pictures import outline_of
from lymph_tf.viewer.review_sheet import CANNOT_TELL, tumour_area
from lymph_tf.viewer.review_store import Review, ReviewedSlide, Ring

_DOUBT = {"review": 0, "failed": 1, "called": 2}
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
_Coordinate = Annotated[float, Field(ge=-1e8, le=1e8)]
_Ring = Annotated[list[tuple[_Coordinate, _Coordinate]], Field(min_length=3)]


class Verdict(BaseModel):
    """A review as the page sends it."""

    request: _Name
    version: str  # of the case that the page showed
    diagnosis: _Name
    comment: Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)] = ""
    outlines: dict[int, list[_Ring]] = {}  # by their slide's place in the case


@dataclass
class ListedCase:
    """A row of the worklist. What tells of the model is empty while its answer is hidden."""

    key: str
    id: str
    diagnosis: str = ""  # this reviewer's
    time: str = ""
    status: str = ""
    leading: str = ""
    support: str = ""
    reason: str = ""
    agrees: bool | None = None  # None if either side has named no class


@dataclass(frozen=True)
class Entry:
    """An earlier review, as the page lists it."""

    number: int
    reviewer: str
    time: str
    diagnosis: str
    comment: str
    blind: bool
    is_own: bool
    is_current: bool  # whether the case still has just the slides that it saw
    outlines: dict[int, list[Ring]] = field(default_factory=dict)


@dataclass(frozen=True)
class Reviewer:
    desk: Desk
    name: str
    blind: bool

    def worklist(self) -> list[ListedCase]:
        """List the cases, the doubtful first. A blind list's order tells nothing."""
        self.desk.history.refresh()
        cases = sorted(self.desk.cases.values(), key=lambda case: case.key)
        if not self.blind:
            cases.sort(key=lambda c: (_DOUBT[c.record.answer.status], c.record.answer.support))
        return [self.listed(case) for case in cases]

    def listed(self, case: StoredCase) -> ListedCase:
        row, answer = ListedCase(case.key, case.record.id), case.record.answer
        review = self.last_review(case.record)
        if review:
            row.diagnosis, row.time = review.diagnosis or CANNOT_TELL, review.time
        if self.blind and not review:
            return row
        row.status, row.leading = answer.status, answer.leading
        row.support = percent_beside(answer.support, answer.threshold) if answer.scores else ""
        row.reason = "; ".join(reason.name for reason in answer.reasons)
        if review and review.diagnosis and answer.leading:
            row.agrees = fold_text(review.diagnosis) == fold_text(answer.leading)
        return row

    def diagnoses(self) -> list[str]:
        """List the model's classes, and then the others that have been recorded."""
        known = next((case.record.classes for case in self.desk.cases.values()), [])
        reviews = [r for r in self.desk.history.reviews if not self.blind or self._is_own(r)]
        others = sorted({review.diagnosis for review in reviews} - {"", *known})
        return [*known, *others]

    def last_review(self, case: CaseRecord) -> Review | None:
        slides = self.desk.history.slides(case)
        reviews = self.desk.history.touching(slides)
        own = [r for r in reviews if self._is_own(r) and is_of_case(r, slides)]
        return own[-1] if own else None

    def may_see_answer(self, case: CaseRecord) -> bool:
        return not self.blind or self.last_review(case) is not None

    def entries(self, case: CaseRecord) -> list[Entry]:
        """List a case's reviews, the newest first. Others' are hidden with the model's answer."""
        slides, sees_all = self.desk.history.slides(case), self.may_see_answer(case)
        return [
            Entry(
                review.number,
                review.reviewer,
                review.time,
                review.diagnosis or CANNOT_TELL,
                review.comment,
                review.blind,
                self._is_own(review),
                is_of_case(review, slides),
                _outlines_by_slide(review, slides),
            )
            for review in reversed(self.desk.history.touching(slides))
            if sees_all or self._is_own(review)
        ]

    def record(self, case: StoredCase, verdict: Verdict) -> None:
        """Add a review. When this returns, no crash can lose it."""
        if not self.name:
            raise InputError("Type your name under Reviewer, and save again.")
        if verdict.version != case.version:
            raise InputError("This case has been given other slides. Reload the page to see them.")
        slides = [self.desk.finder.identified(slide) for slide in case.record.slides]
        if not any(slide.file.content for slide in slides):
            raise InputError(
                "A review belongs to a slide, and none of this case's can be found. Give their "
                "folder, and save again."
            )
        for number, rings in verdict.outlines.items():
            self._require_usable(case, number, rings)
        answer = case.record.answer
        review = Review(
            request=verdict.request,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            reviewer=self.name,
            case_id=case.record.id,
            diagnosis=self._spelled(verdict.diagnosis),
            comment=verdict.comment,
            blind=not self.may_see_answer(case.record),
            model_leading=answer.leading,
            model_status=answer.status,
            slides=[ReviewedSlide(s, verdict.outlines.get(n, [])) for n, s in enumerate(slides)],
        )
        self.desk.store.add(review)
        self.desk.history.refresh()

    def _is_own(self, review: Review) -> bool:
        return fold_text(review.reviewer) == fold_text(self.name)

    def _spelled(self, diagnosis: str) -> str:
        """Spell a diagnosis as it was spelled before, so that it stays one class."""
        spellings = {fold_text(name): name for name in self.diagnoses()}
        spellings[fold_text(CANNOT_TELL)] = ""
        return spellings.get(fold_text(diagnosis), " ".join(diagnosis.split()))

    def _require_usable(self, case: StoredCase, number: int, rings: Sequence[Ring]) -> None:
        """Refuse outlines that hold no whole tile, as training would find nothing in them."""
        import shapely

        if not rings:
            return
        if number not in range(len(case.record.slides)):
            raise InputError("An outline lies on no slide of this case. Reload the page.")
        slide, marks = case.record.slides[number], case.map_of(number).marks
        area = tumour_area(rings, outline_of(slide) if slide.is_core else None)
        x, y, width, height = marks.tiles["box"].T
        shapely.prepare(area)
        inside = shapely.covers(area, shapely.box(x, y, x + width, y + height))
        if area.is_empty or (len(marks.tiles) and not inside.any()):
            raise InputError(
                f"The outline on {slide.title} holds no whole tile of tissue, so nothing could be "
                "learned from it. Draw a larger one, or remove it."
            )


def _outlines_by_slide(review: Review, slides: Sequence[SlideRecord]) -> dict[int, list[Ring]]:
    return {
        number: reviewed.outlines
        for number, slide in enumerate(slides)
        for reviewed in review.slides
        if reviewed.outlines and is_same_tissue(slide, reviewed.slide)
    }
