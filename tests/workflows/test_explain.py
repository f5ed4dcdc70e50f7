from dataclasses import replace

import keras
import numpy as np
import pytest
from helpers import ROOT, SMALL, once, tissue, write_sheet
from PIL import Image

import lymph_tf
from lymph_tf.explanation.saliency import METHODS
from lymph_tf.model.bundle import Bundle, Net
from lymph_tf.model.seen_cases import SeenCases
from lymph_tf.nets.classifier import solved_head
from lymph_tf.nets.export import export_encoder
from lymph_tf.nets.gradients import Gradients

STRIPES = np.tile([[40, 20, 90], [250, 220, 250]], (14, 7, 1))


def patch(random, corner=None, decoy=None):
    """Tissue with a decoy of level stripes, and a planted square of upright ones at `corner`."""
    y, x = random.integers(400, size=2)
    pixels = tissue("small-cell")[y : y + 64, x : x + 64]
    y, x = random.integers(50, size=2) if decoy is None else decoy
    pixels[y : y + 14, x : x + 14] = STRIPES.swapaxes(0, 1)
    if corner is not None:
        pixels[corner[0] : corner[0] + 14, corner[1] : corner[1] + 14] = STRIPES
    return Image.fromarray(pixels)


def encoder(seed):
    keras.utils.set_random_seed(seed)
    pixels = keras.Input((64, 64, 3))
    x = keras.layers.Rescaling(1 / 64, -2.3)(pixels)
    for _ in range(2):
        x = keras.layers.Conv2D(12, 3, 2, "same", activation="relu")(x)
    return keras.Model(pixels, keras.layers.GlobalAveragePooling2D()(x))


@pytest.fixture(scope="module")
def planted(shared):
    def make(folder):
        random, rows = np.random.default_rng(0), []
        for case in range(10):
            (folder / str(case)).mkdir()
            for number in range(30):
                patch(random, random.integers(50, size=2) if case % 2 else None).save(
                    folder / f"{case}/{number}.png"
                )
            rows.append((case, str(case), "planted" if case % 2 else "plain"))
        patch(random, (36, 8), (8, 40)).save(folder / "new.png")
        sheet = write_sheet(folder / "cases.csv", rows)
        encoder(0).save(folder / "own.keras")
        chosen = {"model.backbone": folder / "own.keras", "train.learning_rate": 0.01}
        chosen |= {"train.batch_size": 16, "train.epochs": 12}
        run = lymph_tf.train(
            sheet, folder / "run", recipe="nhl-efficientnet", set=SMALL | chosen, mpp=0.5
        )
        export_encoder(encoder(1), folder / "encoder")
        bundle, net = Bundle.load(run.model), Net.trained(folder / "encoder")
        facts = bundle.facts.changed(encoder_key=net.key)
        replace(bundle, encoder=net, facts=facts).save(folder / "random", SeenCases())

    return once(shared / "planted", make)


@pytest.mark.parametrize("method", [method.name for method in METHODS])
def test_the_peak_is_on_the_pattern_and_depends_on_the_weights(planted, method, tmp_path):
    maps = []
    for name in ("run", "random"):
        done = lymph_tf.explain(
            planted / name, planted / "new.png", tmp_path / name, method=method, mpp=0.5
        )
        maps.append(np.load(tmp_path / name / done.tiles["map"][0]))
        assert (tmp_path / name / done.tiles["figure"][0]).is_file()
    y, x = np.argwhere(maps[0] == maps[0].max()).mean(axis=0)
    assert 33 <= y < 53 and 5 <= x < 25
    assert np.corrcoef(maps[0].ravel(), maps[1].ravel())[0, 1] < 0.9


@pytest.mark.parametrize(
    "name", ["resnet18", "efficientnet_b0", "convnext_tiny", "swin_tiny", "vit"]
)
def test_gradcam_works_on_every_family_when_the_model_is_very_confident(name, tmp_path):
    model = lymph_tf.backbone(
        str(ROOT / "tests/fixtures/timm/registers") if name == "vit" else name, 64
    )
    model.save(tmp_path / "encoder.keras")
    kernel = np.random.default_rng(0).normal(0, 10, (model.output_shape[1], 2))
    solved_head(kernel, np.array([300, 0])).save(tmp_path / "head.keras")
    gradients = Gradients(tmp_path / "encoder.keras", tmp_path / "head.keras")
    for method in ("gradcam", "smoothgrad")[: 1 + (name in ("resnet18", "vit"))]:
        found = getattr(gradients, method)(tissue()[:64, :64], np.array([1, -1]))
        assert found.shape == (64, 64) and np.ptp(found) > 0


def test_maps_join_the_case_page_whichever_command_comes_first(attention_run, new, tmp_path):
    slide = new / "follicular.tif"
    lymph_tf.explain(attention_run.model, slide, tmp_path, method="gradcam")
    lymph_tf.predict(attention_run.model, slide, tmp_path)
    assert (
        len(lymph_tf.explain(attention_run.model, slide, tmp_path, method="occlusion").tiles) == 3
    )
    page = next(tmp_path.glob("report/cases/*.html")).read_text()
    assert (
        page.count("<h2>Grad-CAM for follicular") == page.count("<h2>Occlusion for follicular") == 1
    )
