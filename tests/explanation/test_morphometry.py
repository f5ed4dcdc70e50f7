import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from skimage.draw import ellipse
from stardist import star_dist
from stardist.geometry import dist_to_coord

from lymph_tf.explanation.class_tests import compare_classes
from lymph_tf.explanation.morphometry import measure_nuclei


def measured(major, minor, angle, centre=(64, 64)):
    """A drawn ellipse, outlined by StarDist's own 32 rays. Lengths are microns."""
    labels, fine = np.zeros((128, 128), np.int32), np.zeros((1024, 1024), np.uint16)
    labels[ellipse(*centre, major * 4, minor * 4, labels.shape, angle)] = 1
    fine[ellipse(*np.multiply(centre, 8), major * 32, minor * 32, fine.shape, angle)] = 1
    rays = star_dist(fine, 32, grid=(8, 8))[centre][None] / 8
    outlines = dist_to_coord(rays, np.array([centre])).transpose(0, 2, 1)[..., ::-1]
    tile = np.where(labels[..., None], (60, 40, 120), (230, 160, 200))
    return {
        name: values[0] for name, values in measure_nuclei(tile, labels, outlines, 0.25).items()
    }


@pytest.mark.parametrize(("a", "b", "angle"), [(3, 3, 0), (5, 3, 0.5), (7, 3.5, 2)])
def test_ellipses_measure_within_3_percent(a, b, angle):
    area, perimeter = np.pi * a * b, 4 * a * special.ellipe(1 - (b / a) ** 2)
    expected = {
        "area_um2": area,
        "perimeter_um": perimeter,
        "circularity": 4 * np.pi * area / perimeter**2,
        "aspect_ratio": a / b,
        "solidity": 1,
        "rb_ratio": 0.5,
        "nc_ratio": area / (2 * perimeter + 4 * np.pi),  # Steiner's formula, for a 2 µm rim
    }
    found = measured(a, b, angle)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.03)


def test_a_nucleus_on_the_edge_is_counted_but_not_measured():
    found = measured(4, 4, 0, centre=(8, 64))
    assert found["on_edge"] and np.isnan(found["area_um2"])


def test_classes_are_compared_per_case():
    cases = pd.DataFrame(
        {"group": list("aaabbb"), "m": [1, 2, 4, 3, 5, 6], "n": [1, 2, 3, 4, 5, 6]}
    )
    found = compare_classes(cases, pd.concat([cases] * 200), ["m", "n"])
    assert found["cliffs_delta"].tolist() == pytest.approx([-7 / 9, -1])
    assert found["p_per_case"].tolist() == pytest.approx([0.2, 0.1])
    assert found["q_fdr"].tolist() == pytest.approx(stats.false_discovery_control([0.2, 0.1]))
    assert found["p_per_nucleus_as_in_paper"].max() < 1e-50
