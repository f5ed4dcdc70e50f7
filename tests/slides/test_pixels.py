"""Samples that are stored in unusual ways give the clean file's pixels."""

import numpy as np
import pytest
import simplejpeg
import tifffile
from helpers import tiles_of, tissue, write_tiff

from lymph_tf import InputError
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.formats import open_slide
from lymph_tf.slides.readers.jpeg import decode_jpeg
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.tiler import Tiler

SETTINGS = SettledTiles(mpp=0.5, size=64)


def whole(path):
    with open_slide(path) as slide:
        return slide.read(slide.bounds, *slide.levels[0][:2])


def deepened(bits):
    """The tissue in the high eight of `bits`, with noise below."""
    noise = np.random.default_rng(0).integers(2 ** (bits - 8), size=(512, 768, 3))
    return (tissue().astype(int) << (bits - 8) | noise).astype(np.uint16)


@pytest.mark.parametrize(
    "layout", [{"tile": None}, {"tile": None, "rowsperstrip": 7}, {}, {"compression": "lzw"}]
)
def test_big_endian_samples(tmp_path, layout):
    path = write_tiff(tmp_path / "a.tif", deepened(16), byteorder=">", **layout)
    assert (whole(path) == tissue()).all()


@pytest.mark.parametrize(("stated", "used"), [(12, 12), (10, 10), (14, 14), (8, 8), (12, 16)])
@pytest.mark.parametrize("form", ["ome", "tag"])
def test_stated_significant_bits_are_used_unless_the_data_belies_them(tmp_path, stated, used, form):
    path = tmp_path / "a.tif"
    if form == "ome":
        tifffile.imwrite(path, deepened(used), ome=True, metadata={"SignificantBits": stated})
    else:
        write_tiff(path, deepened(used), extratags=[(281, "H", 3, [2**stated - 1] * 3)])
    assert (whole(path) == tissue()).all()


PADDINGS = {
    "before the end": lambda data: data[:-2] + bytes(300) + data[-2:],
    "after the end": lambda data: data + bytes(300),
    "between segments": lambda data: data.replace(b"\xff\xda", bytes(9) + b"\xff\xda", 1),
}


@pytest.mark.parametrize("padding", PADDINGS)
def test_padded_jpeg_blocks(tmp_path, padding):
    blocks = [simplejpeg.encode_jpeg(tissue()[:64, x : x + 64].copy()) for x in range(0, 768, 64)]
    layout = {"shape": (64, 768, 3), "dtype": "u1", "compression": "jpeg", "subsampling": (1, 1)}
    write_tiff(tmp_path / "a.tif", map(PADDINGS[padding], blocks), **layout)
    assert (whole(tmp_path / "a.tif") == np.hstack(list(map(simplejpeg.decode_jpeg, blocks)))).all()


def test_zeros_in_place_of_data_are_not_padding():
    data = simplejpeg.encode_jpeg(tissue()[:64, :64].copy())
    with pytest.raises(ValueError, match="JPEG"):
        decode_jpeg(data[:-900] + bytes(2000) + data[-2:], 64 * 64)


@pytest.mark.parametrize("compression", [None, "jpeg"])
@pytest.mark.parametrize("scanned", [100, 430])
def test_black_fill_is_glass(tmp_path, compression, scanned):
    def survey(fill):
        pixels = np.full((1024, 1024, 3), fill, np.uint8)
        pixels[:scanned, :scanned] = tissue()[:scanned, :scanned]
        path = write_tiff(tmp_path / "a.tif", pixels, compression=compression)
        with Tiler(Source(path), SETTINGS) as tiler:
            darkest = min(tile.pixels.max(axis=2).min() for tile in tiler.read(tiler.candidates))
            return tiler.survey(), darkest

    (black, darkest), (white, _) = survey(0), survey(255)
    assert black.counts() == white.counts() and not black.counts()[Verdict.FOLD_OR_BLACK_PEN]
    assert darkest > 20


@pytest.mark.parametrize(("damaged", "fails"), [(26, True), (23, False)])
@pytest.mark.parametrize("sampled", [0, 8, 40])
def test_a_sample_of_tiles_fails_the_same_slides_as_all_of_them(tmp_path, damaged, fails, sampled):
    path = write_tiff(tmp_path / "a.tif", tissue(), compression="jpeg")
    order = np.random.default_rng(sampled).permutation(96)
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        # The sample is a lucky one: it meets a third of its share of the damage.
        for block in np.roll(order, -(sampled - sampled // 10))[:damaged]:
            file.seek(tiff.pages[0].dataoffsets[block])
            file.write(bytes(200))
    with Tiler(Source(path), SETTINGS) as tiler:
        list(tiler.read(np.sort(order[:sampled])))
        if fails:
            with pytest.raises(InputError, match="26 of 96 tiles cannot be read"):
                tiler.survey()
        else:
            assert tiler.survey().counts()[Verdict.NOT_DRAWN] == 96 - sampled


def test_a_very_long_strip_is_tiled(tmp_path):
    block = simplejpeg.encode_jpeg(np.full((256, 256, 3), 243, np.uint8))
    first = simplejpeg.encode_jpeg(tissue()[:256, :256].copy(), 95)
    layout = {"dtype": "u1", "compression": "jpeg", "subsampling": (1, 1), "tile": (256, 256)}
    blocks = iter([first, *[block] * 1099])
    path = write_tiff(tmp_path / "a.tif", blocks, shape=(1100 * 256, 256, 3), **layout)
    assert len(tiles_of(path, {"tile.size": 32, "tile.artifacts": False})) == 64
