"""From an extracted cohort to one model for each fold, and the one that is saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lymph_tf.cohort.splits import Split
from lymph_tf.extraction.encoders import kind_of
from lymph_tf.extraction.extract import Embedding, make_features
from lymph_tf.extraction.extracted import ExtractedSlides
from lymph_tf.inference.sampling import UntilSettled, sampler_of
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle, Facts
from lymph_tf.store import keys
from lymph_tf.store.provenance import describe_weights
from lymph_tf.training.adaptation import adapt_fits
from lymph_tf.training.calibrate import Calibration, run_calibrations
from lymph_tf.training.cohort import ExtractedCohort
from lymph_tf.training.fit import Fit
from lymph_tf.training.growth import fit_while_growing
from lymph_tf.training.plan import Plan
from lymph_tf.training.sampling import MOST_SPARSE_TEST_TILES, MOST_TEST_TILES


@dataclass(frozen=True)
class FoldModel:
    split: Split
    bundle: Bundle
    slides: ExtractedSlides  # every row, through this model's encoder
    fit: Fit
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True)
class TrainedModels:
    folds: list[FoldModel]
    patient_folds: list[FoldModel]  # for the score by patient, beside folds by site
    saved: FoldModel


def train_models(cohort: ExtractedCohort, space: Workspace) -> TrainedModels:
    """Fit and calibrate a model for each of the plan's splits."""
    plan = cohort.plan
    models = fit_models(cohort, plan.fitted_splits, space)
    by_split = {model.split: model for model in models}
    folds = [by_split[split] for split in plan.splits]
    patient_folds = [by_split[split] for split in plan.splitting.patient_splits]
    refit = next((model for model in models if not model.split.test), None)
    return TrainedModels(folds, patient_folds, _model_to_save(plan, folds, refit))


def fit_models(
    cohort: ExtractedCohort, splits: Sequence[Split], space: Workspace
) -> list[FoldModel]:
    """Fit and calibrate a model for each of `splits`."""
    grown = fit_while_growing(cohort, splits, space)
    fits = [fit for _, fit in grown]
    if cohort.plan.received:
        fits = adapt_fits(fits, cohort.plan.received, space)
    embedded = [
        _through_encoder(own, split, fit, space)
        for (own, _), split, fit in zip(grown, splits, fits, strict=True)
    ]
    calibrations = [
        _calibration(own, embedding, split, fit, space)
        for (embedding, own), split, fit in zip(embedded, splits, fits, strict=True)
    ]
    run_calibrations(calibrations, space)
    return [
        _with_test_samples(_fold_model(own, embedding, split, calibration), own, space)
        for (embedding, own), split, calibration in zip(embedded, splits, calibrations, strict=True)
    ]


def _through_encoder(
    cohort: ExtractedCohort, split: Split, fit: Fit, space: Workspace
) -> tuple[Embedding, ExtractedCohort]:
    """Return a fold's embedding, and the cohort as its features."""
    if cohort.embedding:
        return cohort.embedding, cohort
    kind = kind_of(fit.encoder, cohort.plan.recipe, fit.record().widths)
    embedding = Embedding(cohort.plan.tiling, fit.encoder, kind)
    return embedding, cohort.embedded(embedding, split, space)


def _calibration(
    cohort: ExtractedCohort, embedding: Embedding, split: Split, fit: Fit, space: Workspace
) -> Calibration:
    key = keys.calibration(fit.folder.name, fit.head.key, fit.recipe.decision)
    train, validation = cohort.examples(split.train), cohort.examples(split.validation)
    return Calibration(fit, embedding.kind, train, validation, space.cache.entry("fits", key))


def _fold_model(
    cohort: ExtractedCohort, embedding: Embedding, split: Split, calibration: Calibration
) -> FoldModel:
    fitted, head = calibration.result(), calibration.fit.head
    facts = Facts(
        recipe=cohort.plan.portable_recipe,
        rule=fitted.rule,
        features=embedding.kind,
        encoder_key=embedding.encoder.key if embedding.encoder else None,
        head_key=head.key,
        cases=len(calibration.train),
    )
    bundle = Bundle(
        facts, embedding.encoder, head, calibration.familiarity, cohort.plan.tile_filter
    )
    return FoldModel(split, bundle, cohort.slides, calibration.fit, fitted.loss, fitted.accuracy)


def _with_test_samples(model: FoldModel, cohort: ExtractedCohort, space: Workspace) -> FoldModel:
    """Read each sampled test case as `--quick` would, and at least as far as the training cases."""
    plan, bundle = cohort.plan, model.bundle
    cases = [plan.case(case_id) for case_id in model.split.test if case_id in plan.sampling.cases]
    if not cases:
        return model
    least = (
        max(cohort.sizes.get(case_id, 0) for case_id in model.split.train) or plan.sampling.sizes[0]
    )
    most = MOST_TEST_TILES if bundle.pooling.tiles_share_label else MOST_SPARSE_TEST_TILES
    stopping = UntilSettled(bundle, least, most)
    if bundle.pooling.sampling_obstacle:
        rows = {s: cohort.slides[s].fingerprint for case in cases for s in case.sources}
        slides = make_features(rows, embedding_of(bundle), space)
    else:
        sampler = sampler_of(bundle, cohort.fingerprints, space)
        slides = sampler.sample([(case, stopping) for case in cases], "Reading test cases")
    return replace(model, slides=model.slides | slides)


def _model_to_save(plan: Plan, folds: Sequence[FoldModel], refit: FoldModel | None) -> FoldModel:
    """Pick the model to save, without looking at a test score."""
    if refit:
        saved, choice = refit, "a refit on all cases; the scores are those of the folds"
    elif len(folds) == 1:
        saved, choice = folds[0], "the model that was tested"
    else:
        number = min(range(len(folds)), key=lambda number: folds[number].validation_loss)
        saved, choice = folds[number], f"that of fold {number}, the best on its validation cases"
    pretrained = describe_weights(saved.fit.recipe.model, saved.fit.weights)
    if plan.received:
        pretrained = plan.received.facts.pretrained
    facts = saved.bundle.facts.changed(choice=choice, pretrained=pretrained)
    return replace(saved, bundle=replace(saved.bundle, facts=facts))
