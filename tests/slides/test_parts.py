"""Slides of several scenes, focal planes or files, and what a folder holds."""

import json
import random

import cv2
import numpy as np
import pydicom
import pytest
import tifffile
from helpers import square, tiles_of, tissue, write_geojson, write_tiff
from pydicom.dataset import Dataset, FileMetaDataset

from lymph_tf import InputError
from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.formats import (
    bare_name,
    companions,
    find_images,
    open_slide,
    slide_identity,
)
from lymph_tf.slides.readers.slide import resize

LABEL = np.full((200, 300, 3), (0, 255, 0), np.uint8)


def scaled(mpp=0.5):
    return {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}


def write_ome(path, *images):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for pixels, metadata in images:
            tiff.write(pixels, tile=(64, 64), metadata=dict(metadata))
    return path


def whole(path):
    with open_slide(path) as slide:
        return slide.read(slide.bounds, *slide.levels[0][:2])


def test_every_scene_is_tiled_in_one_frame_without_the_label(tmp_path):
    small, large = tissue("large-cell")[:200, :150], tissue()[:330, :330]
    path = write_ome(
        tmp_path / "a.ome.tif",
        (small, scaled()),
        (LABEL, scaled() | {"Name": "label image"}),
        (large, scaled()),
        (LABEL, {}),
        (LABEL, scaled(8)),
        (LABEL[:99, :, 1], scaled()),
    )
    tiles, frame = tiles_of(path), whole(path)
    assert len(tiles) == 5 * 5 + 3 * 2
    assert all((frame[b.y : b.y + 64, b.x : b.x + 64] == tile).all() for b, tile in tiles.items())
    assert (frame[:330, :330] == large).all() and (frame[:200, -150:] == small).all()
    assert not (frame == LABEL[0, 0]).all(axis=2).any()


def test_a_half_sized_scene_is_kept_and_a_half_sized_copy_is_not(tmp_path):
    first = tissue()[:256, :256]
    other, copy = tissue("large-cell")[:128, :128], resize(first, 128, 128)
    for second, mpp, expected in ((other, 0.5, 20), (copy, 0.5, 16), (copy, 1.0, 16)):
        path = write_ome(tmp_path / "a.ome.tif", (first, scaled()), (second, scaled(mpp)))
        assert len(tiles_of(path)) == expected


def test_scenes_may_differ_in_pixel_size_or_state_none(tmp_path):
    coarse, fine = tissue()[:128, :192], resize(tissue("large-cell")[:128, :128], 256, 256)
    path = write_ome(tmp_path / "a.ome.tif", (coarse, scaled()), (fine, scaled(0.25)))
    assert len(tiles_of(path)) == 6 + 4
    path = write_ome(tmp_path / "b.ome.tif", (coarse, {}), (tissue()[:128, 300:428], {}))
    assert len(tiles_of(path, mpp=0.5)) == 6 + 4


def test_a_small_tiled_image_without_a_pixel_size_is_never_left_out_in_silence(tmp_path):
    small = tissue("large-cell")[:128, :128]
    path = write_ome(tmp_path / "a.ome.tif", (tissue()[:384, :384], {}), (small, {}))
    with open_slide(path) as slide:
        assert "left out" in slide.notes[0]


def test_annotations_on_one_of_several_scenes_are_ambiguous(tmp_path):
    path = write_ome(tmp_path / "a.ome.tif", (tissue(), scaled()), (tissue()[:99], scaled()))
    regions = write_geojson(tmp_path / "a.geojson", ([square(0, 0, 64)], {}))
    with pytest.raises(InputError, match=r"2 scenes.*Export that scene"):
        tiles_of(path, regions=regions)


@pytest.mark.parametrize("form", ["pages", "volume", "ome"])
def test_the_plane_in_focus_is_read(tmp_path, form):
    sharp = tissue()[:128, :192]
    planes = np.stack(
        [cv2.GaussianBlur(sharp, (0, 0), 4), sharp, cv2.GaussianBlur(sharp, (0, 0), 3)]
    )
    path = tmp_path / "a.svs"
    aperio = {"description": "Aperio Image Library\n192x128|MPP = 0.5", "compression": "zlib"}
    if form == "ome":
        path = write_ome(tmp_path / "a.ome.tif", (planes, scaled() | {"axes": "ZYXS"}))
    elif form == "volume":
        write_tiff(path, planes, None, volumetric=True, tile=(1, 64, 64), photometric=2, **aperio)
    else:
        write_tiff(path, planes[0], None, **aperio)
        write_tiff(path, sharp[::4, ::4], None, append=True, tile=None, **aperio)
        for plane in planes[1:]:
            write_tiff(path, plane, None, append=True, **aperio)
    assert (whole(path) == sharp).all() and len(tiles_of(path)) == 6


def test_focal_planes_that_openslide_reads_are_not_taken_for_levels(tmp_path):
    aperio = {"description": "Aperio Image Library\n192x128|MPP = 0.5", "compression": 33005}
    first = tissue()[:128, :192]
    for plane in (first, cv2.GaussianBlur(first, (0, 0), 4)):
        write_tiff(tmp_path / "a.svs", plane, None, append=True, **aperio)
    assert np.abs(whole(tmp_path / "a.svs") - first.astype(int)).mean() < 1


def test_a_vms_slide_is_one_case_and_its_label_is_never_opened(tmp_path):
    options = [cv2.IMWRITE_JPEG_RST_INTERVAL, 16]
    options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    left, right = tissue()[:128, :128], tissue()[:128, 128:256]
    parts = {"l": left, "r": right, "m": resize(tissue()[:128, :256], 128, 64), "photo": LABEL}
    for name, pixels in (parts | {"S1 other": left}).items():
        cv2.imwrite(str(tmp_path / f"{name}.jpg"), pixels[..., ::-1], options)
    (index := tmp_path / "S1.vms").write_text(
        "[Virtual Microscope Specimen]\r\nNoLayers=1\r\nNoJpegColumns=2\r\nNoJpegRows=1\r\n"
        "ImageFile=l.jpg\r\nImageFile(1,0)=r.jpg\r\nMapFile=m.jpg\r\nMacroImage=photo.jpg\r\n"
        "PhysicalWidth=128000\r\nPhysicalHeight=64000\r\n"
    )
    assert find_images(tmp_path) == ([tmp_path / "S1 other.jpg", index], [])
    assert {path.stem for path in companions(index)} == set(parts)
    assert slide_identity(tmp_path / "r.jpg") == slide_identity(index)
    assert len(tiles_of(index)) == 8
    with pytest.raises(SlideError, match=r"part of the slide S1\.vms"):
        open_slide(tmp_path / "photo.jpg")


def write_dicom(path, pixels, series, mpp=0.5, flavour="VOLUME"):
    """One level of a whole slide image, in uncompressed frames of 64 pixels."""
    height, width = pixels.shape[:2]
    file, measures, group = Dataset(), Dataset(), Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    file.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    file.SOPInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[path.name])
    file.SeriesInstanceUID, file.ImageType = series, ["ORIGINAL", "PRIMARY", flavour, "NONE"]
    file.DimensionOrganizationType, file.PhotometricInterpretation = "TILED_FULL", "RGB"
    file.TotalPixelMatrixColumns, file.TotalPixelMatrixRows = width, height
    file.Rows = file.Columns = 64
    file.BitsAllocated, file.BitsStored, file.HighBit, file.PixelRepresentation = 8, 8, 7, 0
    file.SamplesPerPixel, file.PlanarConfiguration = 3, 0
    measures.PixelSpacing = [mpp / 1000] * 2
    group.PixelMeasuresSequence = [measures]
    file.SharedFunctionalGroupsSequence = [group]
    frames = pixels.reshape(height // 64, 64, width // 64, 64, 3).swapaxes(1, 2)
    file.NumberOfFrames, file.PixelData = height * width // 64**2, frames.tobytes()
    file.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("suffix", [".dcm", "", ".7"])
def test_a_dicom_series_is_one_slide_with_or_without_a_suffix(tmp_path, suffix):
    pixels = tissue()[:128, :256]
    label = write_dicom(tmp_path / f"a{suffix}", LABEL[:64, :64], "1.2.3", flavour="LABEL")
    fine = write_dicom(tmp_path / f"b{suffix}", pixels, "1.2.3")
    coarse = write_dicom(tmp_path / f"c{suffix}", resize(pixels, 128, 64), "1.2.3", 1.0)
    other = write_dicom(tmp_path / f"d{suffix}", pixels[:64], "1.2.4")
    assert find_images(tmp_path) == ([label, other], [])
    assert companions(fine) == [label, coarse]
    assert len({slide_identity(path) for path in (label, fine, coarse)}) == 1
    assert slide_identity(other) != slide_identity(fine)
    assert (whole(label) == pixels).all() and len(tiles_of(coarse)) == 8


@pytest.mark.filterwarnings("ignore")  # pydicom remarks on the damage
@pytest.mark.parametrize("name", ["a.dcm", "a.vms"])
def test_a_damaged_index_or_dicom_file_is_still_listed(tmp_path, name):
    path, chance = tmp_path / name, random.Random(0)
    sound = b"[Virtual Microscope Specimen]\nImageFile=b.jpg\nMacroImage=C:\\scans\\c.jpg\n"
    if name == "a.dcm":
        sound = write_dicom(path, LABEL[:64, :64], "1.2.3").read_bytes()[:700]
    for _ in range(100):
        data = bytearray(sound)
        for place in chance.sample(range(len(data)), 4):
            data[place] = chance.randrange(256)
        path.write_bytes(data)
        assert find_images(tmp_path) == ([path], [])
        assert companions(path) == [] and slide_identity(path)


def test_a_label_that_was_exported_beside_its_slide_is_skipped(tmp_path):
    for name in ("S1.ndpi", "S1_label.jpg", "S1.ndpi-macro.png", "S2_map.png"):
        (tmp_path / name).touch()
    assert [path.name for path in find_images(tmp_path)[0]] == ["S1.ndpi", "S2_map.png"]


def test_slides_in_a_former_output_folder_are_found_and_its_results_are_not(tmp_path):
    for name in ("mine.svs", "more/mine.svs", "report/a.jpg", "features/a.h5", "features/own.h5"):
        (tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "out" / name).touch()
    (tmp_path / "out/.lymph-tf").mkdir()
    (tmp_path / "out/.lymph-tf/embed.json").write_text(json.dumps({"files": ["features/a.h5"]}))

    def found(folder):
        paths = find_images(folder, {".svs", ".jpg", ".h5"})[0]
        return {path.relative_to(tmp_path / "out").as_posix() for path in paths}

    assert found(tmp_path) == {"mine.svs", "more/mine.svs", "features/own.h5"}
    assert found(tmp_path / "out") == found(tmp_path) | {"features/a.h5"}


@pytest.mark.parametrize(
    ("name", "bare"), [("B.OME.TIF", "B"), ("case.1.svs", "case.1"), ("1.2.840.7", "1.2.840.7")]
)
def test_bare_names(tmp_path, name, bare):
    assert bare_name(tmp_path / name) == bare


@pytest.mark.parametrize(("name", "remedy"), [("a.pt", "h5_files"), ("a.vsi", "Convert it")])
def test_a_sound_file_of_another_format_gets_its_own_remedy(tmp_path, name, remedy):
    with pytest.raises(SlideError, match=remedy):
        open_slide(write_tiff(tmp_path / name, LABEL))


def test_a_variant_that_openslide_lacks_is_to_be_converted_not_copied(tmp_path):
    def image(number, objective):
        return (
            f'<image><pixels sizeX="64" sizeY="64"><dimension sizeX="64" sizeY="64" r="0" '
            f'ifd="{number}"/></pixels><view sizeX="900" sizeY="900" offsetX="{1000 * number + 1}" '
            f'offsetY="1"/><scanSettings><objectiveSettings><objective>{objective}</objective>'
            "</objectiveSettings><illuminationSettings><illuminationSource>brightfield"
            "</illuminationSource></illuminationSettings></scanSettings></image>"
        )

    description = (
        '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="9000" sizeY="9000">{image(0, 20)}{image(1, 40)}</collection></scn>'
    )
    path = write_tiff(tmp_path / "a.scn", LABEL[:64, :64], description=description)
    write_tiff(path, LABEL[:64, :64], append=True)
    with pytest.raises(SlideError, match=r"does not support this variant.*Convert it"):
        open_slide(path)
