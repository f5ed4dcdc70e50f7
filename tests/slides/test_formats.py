import cv2
import numpy as np
import pytest
import tifffile
from helpers import tiles_of, tissue, write_tiff
from PIL import Image, ImageCms

from lymph_tf import InputError
from lymph_tf.slides.readers.formats import find_images, open_slide
from lymph_tf.slides.readers.vendor import VendorSlide


def enlarged(across, down):
    return cv2.resize(tissue(), None, fx=across, fy=down, interpolation=cv2.INTER_NEAREST)


def ome(path):
    scale = {"PhysicalSizeX": 250, "PhysicalSizeY": 250}
    scale |= {"PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(enlarged(2, 2), tile=(64, 64), subifds=1, metadata=scale)
        tiff.write(tissue(), tile=(64, 64), subfiletype=1)


def odd_levels(path):
    write_tiff(path, full := enlarged(2, 2), 0.25)
    level = cv2.resize(full, None, fx=1 / 1.7, fy=1 / 1.7, interpolation=cv2.INTER_AREA)
    write_tiff(path, level, None, append=True, subfiletype=1)


def aperio(path):
    text = "Aperio Image Library\n768x512|AppMag = 40|MPP = 0.5|Filename = JANE-DOE"
    write_tiff(
        path, tissue(), None, description=text, compression="jpeg", compressionargs={"level": 98}
    )


WAYS = {
    "untiled": (lambda path: write_tiff(path, tissue(), tile=None), 0),
    "strips": (lambda path: write_tiff(path, tissue(), tile=None, compression="lzw"), 0),
    "16 bits": (lambda path: write_tiff(path, tissue().astype(np.uint16) * 257), 0),
    "planes": (
        lambda p: write_tiff(p, tissue().transpose(2, 0, 1), planarconfig=2, photometric=2),
        0,
    ),
    "jpeg 2000": (lambda path: write_tiff(path, tissue(), compression="jpeg2000"), 1),
    "40x": (lambda path: write_tiff(path, enlarged(2, 2), 0.25), 0),
    "oblong pixels": (lambda path: write_tiff(path, enlarged(1, 2), (0.5, 0.25)), 0),
    "ome": (ome, 0),
    "non-integer level": (odd_levels, 8),
    "aperio, with a misleading objective": (aperio, 3),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_form_gives_the_same_tissue(tmp_path, way):
    write, tolerance = WAYS[way]
    write(tmp_path / "slide.tif")
    tiles = list(tiles_of(tmp_path / "slide.tif").values())
    expected = tissue().reshape(8, 64, 12, 64, 3).swapaxes(1, 2).reshape(-1, 64, 64, 3)
    assert np.abs(np.array(tiles, float) - expected).mean() <= tolerance


def test_our_tiff_reader_agrees_with_openslide(tmp_path):
    aperio(path := tmp_path / "slide.svs")
    with open_slide(path) as ours, VendorSlide(path) as theirs:
        first, second = (slide.read_level(0, 50, 70, 200, 100) for slide in (ours, theirs))
    assert np.abs(first.astype(int) - second).mean() < 1


def test_an_aperio_file_without_a_thumbnail_has_all_its_levels(tmp_path):
    aperio(path := tmp_path / "slide.svs")
    write_tiff(path, tissue()[::4, ::4], None, append=True, description="Aperio Image Library")
    with open_slide(path) as ours, VendorSlide(path) as theirs:
        assert ours.levels == theirs.levels and len(ours.levels) == 2


def test_boxes_are_level_0_pixels(tmp_path):
    boxes = list(tiles_of(write_tiff(tmp_path / "a.tif", enlarged(1, 2), (0.5, 0.25))))
    assert boxes[13] == (64, 128, 64, 128)


@pytest.mark.parametrize(("mpp", "cause"), [(None, "unknown"), (352.8, "implausible")])
def test_no_scale_is_guessed(tmp_path, mpp, cause):
    path = write_tiff(tmp_path / "a.tif", tissue(), mpp)
    with pytest.raises(InputError, match=rf"a\.tif.*{cause}.*--mpp"):
        tiles_of(path)
    assert len(tiles_of(path, mpp=0.5)) == 96


def test_enlarging_is_refused_unless_asked_for(tmp_path):
    path = write_tiff(tmp_path / "a.tif", tissue()[:128, :128], 1.0)
    with pytest.raises(InputError, match=r"enlarged 2\.0x"):
        tiles_of(path)
    assert len(tiles_of(path, {"tile.max_enlargement": 2})) == 16


def test_unscanned_black_is_background(tmp_path):
    pixels = np.dstack([tissue(), np.full((512, 768), 255, np.uint8)])
    pixels[:, 384:] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert (
        max(box.x for box in tiles_of(tmp_path / "a.png", {"tile.artifacts": False}, mpp=0.5))
        == 320
    )


def test_a_colour_profile_is_applied_unless_the_recipe_says_device(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "BGR ".encode("utf-16-be"))
    path = write_tiff(tmp_path / "a.tif", tissue()[:64, :64, ::-1], iccprofile=swapped)
    (corrected,), (raw,) = (
        tiles_of(path, {"tile.colour": policy, "tile.artifacts": False}).values()
        for policy in ("srgb", "device")
    )
    assert np.abs(corrected - tissue()[:64, :64].astype(int)).max() <= 2
    assert (raw == tissue()[:64, :64, ::-1]).all()


def damage(path, blocks):
    with tifffile.TiffFile(path) as tiff:
        offsets = tiff.pages[0].dataoffsets
    with path.open("r+b") as file:
        for block in blocks:
            file.seek(offsets[block])
            file.write(bytes(200))


def test_a_corrupt_block_costs_one_tile_and_many_fail_the_slide(tmp_path):
    path = write_tiff(tmp_path / "a.tif", tissue(), compression="jpeg")
    damage(path, [13])
    assert len(found := tiles_of(path)) == 95 and (64, 64, 64, 64) not in found
    damage(path, range(30))
    with pytest.raises(InputError, match="30 of 96 tiles cannot be read"):
        tiles_of(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: p[..., 1], "greyscale"),
        (lambda p: p[..., [1, 1, 1]], "greyscale"),
        (lambda p: p.astype(np.uint16) * 16, "nearly black"),
        (lambda p: ((p < 80) * [0, 60, 220]).astype(np.uint8), "fluorescence"),
    ],
)
def test_what_is_not_brightfield_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        tiles_of(write_tiff(tmp_path / "a.tif", change(tissue())))


def test_half_a_file_does_not_open(tmp_path):
    path = write_tiff(tmp_path / "a.tif", tissue())
    path.write_bytes(path.read_bytes()[:500_000])
    with pytest.raises(InputError, match="Copy"):
        tiles_of(path)


def test_exported_tiles_keep_the_place_in_their_names(tmp_path):
    Image.fromarray(tissue()[:64, :64]).save(tmp_path / "node [d=2,x=1024,y=512,w=128,h=128].png")
    assert list(tiles_of(tmp_path, mpp=0.5)) == [(1024, 512, 128, 128)]


def test_other_files_in_a_folder_are_listed(tmp_path):
    for name in ("A.SVS", "notes.docx", ".DS_Store"):
        (tmp_path / name).touch()
    assert find_images(tmp_path) == ([tmp_path / "A.SVS"], [tmp_path / "notes.docx"])
