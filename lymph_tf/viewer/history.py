"""Which reviews belong to which case. A review follows its slides' content, not their names."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lymph_tf.cohort.spelling import fold_text
from lymph_tf.report.case_record import CaseRecord
from lymph_tf.report.slide_record import SlideRecord
from lymph_tf.viewer.finder import Finder
from lymph_tf.viewer.pictures import outline_of
from lymph_tf.viewer.review_store import Review, ReviewStore


def is_same_tissue(first: SlideRecord, second: SlideRecord) -> bool:
    """Whether two records are of one file, and of one core if the file holds several."""
    if not first.file.content or first.file.content != second.file.content:
        return False
    if first.region and second.region:
        return fold_text(first.region) == fold_text(second.region)
    own, other = outline_of(first), outline_of(second)
    if own is not None and other is not None:
        return bool(own.intersection(other).area)
    return not first.is_core and not second.is_core


def covers(slides: Iterable[SlideRecord], others: Sequence[SlideRecord]) -> bool:
    """Whether each of `slides` is among `others`."""
    return all(any(is_same_tissue(slide, other) for other in others) for slide in slides)


def slides_of(review: Review) -> list[SlideRecord]:
    return [reviewed.slide for reviewed in review.slides]


def is_of_case(review: Review, slides: Sequence[SlideRecord]) -> bool:
    """Whether a review saw just these slides. One that failed then or now does not count."""
    seen = slides_of(review)
    return covers(_sound(slides), seen) and covers(_sound(seen), slides)


def _sound(slides: Iterable[SlideRecord]) -> list[SlideRecord]:
    return [slide for slide in slides if not slide.error]


class History:
    """Every review of a folder, read as they are added. Threads may share it."""

    def __init__(self, store: ReviewStore, finder: Finder) -> None:
        self._store, self._finder, self._lock = store, finder, threading.Lock()
        self.reviews: list[Review] = []
        self._by_content: dict[str, list[Review]] = defaultdict(list)
        self._case_ids: set[str] = set()

    def refresh(self) -> None:
        """Take in what was saved since, by this server or by another."""
        with self._lock:
            for review in self._store.after(self.reviews[-1].number if self.reviews else 0):
                self.reviews.append(review)
                self._case_ids.add(review.case_id)
                for slide in slides_of(review):
                    self._by_content[slide.file.content].append(review)

    def by(self, reviewer: str | None) -> list[Review]:
        """List one reviewer's entries, or with None everyone's."""
        if reviewer is None:
            return list(self.reviews)
        return [r for r in self.reviews if fold_text(r.reviewer) == fold_text(reviewer)]

    def slides(self, case: CaseRecord) -> list[SlideRecord]:
        """Return a case's slides. Any that has no hash is hashed only if a review may be its."""
        if case.id not in self._case_ids:
            return case.slides
        return [self._finder.identified(slide) for slide in case.slides]

    def touching(self, slides: Sequence[SlideRecord]) -> list[Review]:
        """List the reviews that saw any of these slides, the oldest first."""
        found = {
            review.number: review
            for slide in slides
            for review in self._by_content.get(slide.file.content, ())
            if covers([slide], slides_of(review))
        }
        return [found[number] for number in sorted(found)]
