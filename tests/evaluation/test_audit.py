import cv2
import numpy as np
from helpers import tissue

from lymph_tf.evaluation.audit import colour_shortcut, near_duplicates, site_shortcut

TRUTH = np.arange(60) % 2
FOLDS = [(np.arange(30), np.arange(30, 60)), (np.arange(30, 60), np.arange(30))]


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
    assert [pair[:2] for pair in near_duplicates(small, np.array([*range(25), 0]))] == [(5, 24)]


def test_colour_is_flagged_only_when_it_gives_the_label_away():
    colours = np.random.default_rng(0).normal(150, 5, (60, 3))
    assert not colour_shortcut(colours, TRUTH, FOLDS).flagged
    assert colour_shortcut(colours + 20 * TRUTH[:, None], TRUTH, FOLDS).flagged
    paler_or_darker = 30 * TRUTH * np.tile([1, 1, -1, -1], 15)
    assert colour_shortcut(colours + paler_or_darker[:, None], TRUTH, FOLDS).flagged


def test_site_is_flagged_only_when_it_gives_the_label_away():
    assert site_shortcut(np.array(list("xy") * 30), TRUTH, FOLDS).balanced_accuracy == 1
    assert not site_shortcut(np.array(list("xyz") * 20), TRUTH, FOLDS).flagged
