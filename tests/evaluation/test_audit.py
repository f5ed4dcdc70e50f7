import cv2
import numpy as np
import pytest
from helpers import tissue

from lymph_tf.cohort.cases import Case
from lymph_tf.evaluation.audit import audit
from lymph_tf.evaluation.cautions import describe_copies
from lymph_tf.evaluation.duplicates import copied_features, near_duplicates
from lymph_tf.evaluation.inputs import Appearance, Thumbnail
from lymph_tf.evaluation.shortcuts import colour_shortcut, site_shortcut
from lymph_tf.slides.feature_sketch import sketch_features


def cohort(classes, size):
    labels = np.repeat(list("abcd"[:classes]), size)
    fold = np.arange(len(labels)) % 5
    return labels, [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]


def stains(count, random):
    """Brightness varies more than hue, as in real slides."""
    return 150 + random.normal(0, 10, (count, 1)) + random.normal(0, 4, (count, 3))


def flagged(shortcut):
    return [name for name, found in shortcut.per_class.items() if found.flagged]


def test_a_turned_and_recompressed_copy_is_found_across_cases_only():
    grey = tissue()[..., 1]
    images = [
        grey[y : y + 128, x : x + 128] for y in range(0, 512, 128) for x in range(0, 768, 128)
    ]
    jpeg = cv2.imencode(
        ".jpg", np.rot90(images[5])[::-1, ::-1].copy(), [cv2.IMWRITE_JPEG_QUALITY, 50]
    )[1]
    images += [cv2.imdecode(jpeg, 0), images[0]]
    small = np.array(
        [cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA) for image in images]
    )
    assert [pair[:2] for pair in near_duplicates(small, [*range(25), 0])] == [(5, 24)]


@pytest.mark.parametrize(
    "copy",
    [
        lambda bag: bag[::-1],
        lambda bag: bag.astype(np.float16).astype(np.float32),
        lambda bag: bag[:150],
    ],
    ids=["reordered", "float16", "half"],
)
def test_copied_features_are_found_and_a_shared_blank_tile_is_no_copy(copy):
    bags = np.random.default_rng(0).normal(size=(20, 300, 192)).astype(np.float32)
    bags[:, :50], bags[:, 50:60] = 0, 0.5
    sketches = [sketch_features(np.array_split(bag, 3)) for bag in [*bags, copy(bags[7]), bags[0]]]
    assert [pair[:2] for pair in copied_features(sketches, [*range(21), 0])] == [(7, 20)]


def test_the_audit_says_what_it_could_not_compare():
    cases = [Case(name, (), "a") for name in "xyz"]
    noise = np.random.default_rng(0).integers(0, 255, (2, 32, 32), np.uint8)
    files = [Thumbnail(c, c, grey) for c, grey in zip("xyz", [*noise, noise[0] * 0], strict=True)]
    assert describe_copies(audit(cases, [], Appearance())).startswith("Not checked")
    assert describe_copies(audit(cases, [], Appearance({}, files))) == (
        "No pairs across cases, among 2 images. The files of 1 case could not be compared."
    )


@pytest.mark.parametrize("classes", [3, 4])
def test_colour_or_site_that_gives_one_class_away_is_flagged_for_that_class(classes):
    (labels, folds), random = cohort(classes, 10), np.random.default_rng(0)
    colours = stains(len(labels), random) + np.outer(labels == "b", [12, -12, 0])
    assert flagged(colour_shortcut(colours, labels, folds)) == ["b"]
    sites = np.where(labels == "b", 9, random.integers(0, 3, len(labels)))
    assert flagged(site_shortcut(sites, labels, folds)) == ["b"]


def test_a_class_that_is_either_paler_or_darker_is_flagged():
    labels, folds = cohort(2, 30)
    shift = 40 * (labels == "b") * np.tile([1, -1], 30)
    assert colour_shortcut(
        stains(60, np.random.default_rng(0)) + shift[:, None], labels, folds
    ).flagged


@pytest.mark.parametrize("classes", [2, 3])
def test_small_clean_cohorts_are_rarely_flagged(classes):
    (labels, folds), random = cohort(classes, 6), np.random.default_rng(0)
    alarms = [
        colour_shortcut(stains(len(labels), random), labels, folds).flagged
        or site_shortcut(random.integers(0, 3, len(labels)), labels, folds).flagged
        for _ in range(100)
    ]
    assert sum(alarms) <= 6


def test_a_slight_link_in_a_large_cohort_is_no_shortcut():
    labels, folds = cohort(2, 1000)
    colours = stains(2000, np.random.default_rng(0)) + np.outer(labels == "b", [1, -1, 0])
    found = colour_shortcut(colours, labels, folds)
    assert 0.55 < found.per_class["b"].auc < 0.7 and not found.flagged
