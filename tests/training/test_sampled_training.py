"""Training on slides that have more tiles than it needs."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import CALLS, KINDS, tissue, write_sheet, write_tiff

import lymph_tf
from lymph_tf.errors import SlideError
from lymph_tf.extraction.extracted import by_case
from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.extraction.samples import FixedSize
from lymph_tf.inference.sampling import sampler_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.slides.features import read_bag
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.shards import count_records
from lymph_tf.training.cohort import extract_cohort
from lymph_tf.training.folds import train_models
from lymph_tf.training.record import record_training

TILES = 864  # of each slide


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("large"), []
    for kind in KINDS[::2]:
        for seed in range(4):
            pixels = np.tile(tissue(kind, seed), (3, 3, 1))
            path = write_tiff(folder / f"{kind}{seed}.tif", pixels, compression="jpeg")
            rows.append((path.stem, path, kind))
    return write_sheet(folder / "cases.csv", rows)


@pytest.fixture(scope="module")
def sampled(large, small):
    return lymph_tf.train(large, large.parent / "run", set=small | CALLS | {"split.folds": 2})


def test_a_run_reads_a_sample_says_so_and_answers_as_the_whole_slides_do(sampled, large, tmp_path):
    cases = sampled.cases
    assert (cases["n_tiles"] < TILES / 2).all() and (cases["n_tiles_unread"] > TILES / 2).all()
    assert "tiles from 8 cases" in sampled.metrics["plan"]["Read"]
    whole = lymph_tf.predict(sampled.model, large, tmp_path).cases.set_index("case_id")
    assert (whole["n_tiles_unread"] == 0).all()
    assert cases["leading"].tolist() == cases["label"].tolist()
    assert whole.loc[cases["case_id"], "leading"].tolist() == cases["label"].tolist()


def test_samples_are_nested_and_even_and_reuse_what_was_embedded(sampled, large, small, tmp_path):
    case, space = lymph_tf.check(large, set=small).cases[0], Workspace.of(tmp_path)
    sampler = sampler_of(Bundle.load(sampled.model), take_fingerprints([case], space), space)
    few, more = (
        by_case([case], sampler.sample([(case, FixedSize(size))], ""))[0].slides[0]
        for size in (100, 400)
    )
    places = [[tuple(box) for box in slide.kept["place"].tolist()] for slide in (few, more)]
    shared = [places[1].index(box) for box in places[0]]
    assert np.array_equal(read_bag([more.features])[shared], read_bag([few.features]))
    embedded = sum(len(np.load(path)["numbers"]) for path in tmp_path.glob("*quick/*/*.npz"))
    assert embedded == TILES - more.counts()[Verdict.NOT_DRAWN]
    quarters = np.histogram2d(*more.kept["place"][:, :2].T, bins=2)[0]
    assert quarters.min() > 0.75 * quarters.mean()


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("default", {"train.sample": "all"}), ("fl-resnet", {}), ("dlbcl-mil", {})],
)
def test_one_setting_and_the_studies_recipes_read_everything(large, small, recipe, settings):
    assert lymph_tf.check(large, set=small).sampling.cases
    assert not lymph_tf.check(large, recipe=recipe, set=small | settings).sampling.cases


def test_fine_tuning_writes_shards_only_for_the_tiles_that_it_uses(large, small, tmp_path):
    settings = {"model.frozen": False, "train.max_tiles_per_case": 50, "split.folds": 1}
    plan, space = lymph_tf.check(large, set=small | settings), Workspace.of(tmp_path)
    cohort = extract_cohort(plan, take_fingerprints(plan.cases, space), space)
    trained = cohort.examples(plan.splits[0].train)
    assert [count_records(example.files[0]) for example in trained] == [e.tiles for e in trained]
    assert all(50 <= example.tiles < 60 for example in trained)
    assert sum(map(count_records, tmp_path.rglob("*.tfrecord"))) < 8 * 55


def test_the_sample_grows_only_while_the_inner_folds_improve(large, small, monkeypatch):
    from lymph_tf.training import growth

    plan, space = lymph_tf.check(large, set=small | {"split.folds": 1}), Workspace.of()
    cohort = extract_cohort(plan, take_fingerprints(plan.cases, space), space)
    for losses, expected in (([0.5, 0.5], 256), ([0.5, 0.3, 0.3], 512)):
        remaining = iter(losses)
        monkeypatch.setattr(growth, "_held_out_loss", lambda fit, left=remaining: next(left))
        (_, fit), *_ = growth.fit_while_growing(cohort, plan.splits, space)
        assert all(expected <= example.tiles < 1.1 * expected for example in fit.train)


def test_a_bad_slide_fails_alone_in_a_sampled_case_and_explain_keeps_to_the_sample(
    sampled, large, tmp_path
):
    (tmp_path / "bad.tif").write_bytes(b"II*\0 and no more")
    slide = large.with_name("small-cell0.tif")
    sheet = write_sheet(tmp_path / "a.csv", [("a", slide, ""), ("a", "bad.tif", "")])
    case = lymph_tf.predict(
        sampled.model, sheet, tmp_path / "two", quick=True, cache=tmp_path
    ).cases
    assert "bad.tif" in case["reason"][0] and 0 < case["n_tiles"][0] < TILES / 2

    arguments = sampled.model, slide, tmp_path / "one"
    lymph_tf.predict(*arguments, quick=True, cache=tmp_path)
    assert len(lymph_tf.explain(*arguments, method="occlusion", tiles=1, cache=tmp_path).tiles) == 1
    assert not list(tmp_path.glob("*features/*"))


def test_a_slide_that_fails_only_in_a_later_sample_is_reported_and_stops_nothing(
    sampled, large, small
):
    plan, space = lymph_tf.check(large, set=small | CALLS | {"split.folds": 2}), Workspace.of()
    cohort = extract_cohort(plan, take_fingerprints(plan.cases, space), space)
    models = train_models(cohort, space)
    first, second = models.folds
    lost, kept = first.split.test[:2]
    source = plan.case(lost).sources[0]
    slides = first.slides | {source: first.slides[source].failed(SlideError("is damaged"))}
    models = replace(models, folds=[replace(first, slides=slides), second])
    facts = record_training(cohort, models, [], space).facts
    assert facts.failed == [f"{source.path.name}: is damaged"]
    assert lost not in facts.learning[-1].probabilities and kept in facts.learning[-1].probabilities
    assert facts.tiles[kept] >= 256  # the sample that was fitted, and not the first


def test_quick_draws_until_each_slide_has_enough_tiles_to_object(sampled, large, tmp_path):
    other = np.tile(tissue(KINDS[2], 9), (2, 2, 1))
    is_blurred = (
        np.random.default_rng(0).random((other.shape[0] // 64, other.shape[1] // 64)) < 0.85
    )
    blurred = cv2.GaussianBlur(other, (0, 0), 8)
    other = np.where(np.kron(is_blurred, np.ones((64, 64), bool))[..., None], blurred, other)
    rows = [("a", large.with_name("small-cell0.tif"), ""), ("a", "other.tif", "")]
    write_tiff(tmp_path / "other.tif", other)
    sheet = write_sheet(tmp_path / "a.csv", rows)
    case = lymph_tf.predict(
        sampled.model, sheet, tmp_path / "out", quick=True, cache=tmp_path
    ).cases
    assert "slides disagree" in case["reason"][0] and case["n_tiles_unread"][0] > TILES / 2
