"""Which pages of a TIFF make up each of its images, and what the file states of them."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import tifffile
from defusedxml import ElementTree

from lymph_tf.errors import SlideError

_MICRONS = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "mm": 1e3, "cm": 1e4}
_MICRONS |= {"m": 1e6, "microns": 1.0, "\\u00B5m": 1.0}
_TIFF_UNITS = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
_PHOTOGRAPH = re.compile(r"(?<![a-z])(label|macro|overview|preview|thumbnail|mask)(?![a-z])", re.I)
_APERIO_PHOTOGRAPH = re.compile(r"^(label|macro)\b", re.MULTILINE)
_MACRO_BIT = 8  # of a page's subfile type

Plane = list[Any]  # one page, or one for each colour


@dataclass(eq=False)
class Image:
    """One picture in a TIFF: a scan, or a photograph that the file does not name as one."""

    levels: list[Plane]  # the largest first
    mpp: tuple[float, float] | None
    bits: int | None = None  # of each sample, those that are said to be in use
    focal_planes: int = 1

    @property
    def page(self) -> Any:
        return self.levels[0][0].keyframe

    @property
    def size(self) -> tuple[int, int]:
        return self.page.imagewidth, self.page.imagelength


def find_images(tiff: tifffile.TiffFile) -> list[Image]:
    """List a file's images, largest first, and never one that it calls a label or a macro."""
    if _chain_is_cut(tiff):
        raise SlideError("it is cut short. Copy it again")
    if tiff.is_svs and tiff.pages.first.is_tiled:
        return [_aperio_image(tiff)]
    described = _ome_pixels(tiff)
    images = [
        _series_image(tiff, series, described.get(number, {}))
        for number, series in enumerate(tiff.series)
        if not _is_photograph(series, tiff.series)
    ]
    if not images:
        raise SlideError("it holds only a label or an overview photograph. Give the scan itself")
    images.sort(key=lambda image: image.size[0] * image.size[1], reverse=True)
    if tiff.is_ome:
        return images
    main, others = images[0], []
    for image in images[1:]:  # without OME's description, a pyramid is pages of one shape
        smaller_view = image.size[0] < main.size[0] and same_shape(main.size, image.size)
        if smaller_view and image.page.is_tiled:
            main.levels += image.levels
        elif not smaller_view and not image.page.is_reduced:
            others.append(image)
    main.levels.sort(key=lambda plane: plane[0].keyframe.imagewidth, reverse=True)
    return [main, *others]


def same_shape(larger: tuple[int, int], smaller: tuple[int, int]) -> bool:
    """Tell whether two sizes have the same proportions, but for rounding."""
    return abs(smaller[0] * larger[1] / larger[0] - smaller[1]) <= 2


def _chain_is_cut(tiff: tifffile.TiffFile) -> bool:
    """Tell whether a page lies past the end of the file, where tifffile stops quietly."""
    position = tiff.pages.next_page_offset
    if position is None:
        return False
    tiff.filehandle.seek(position)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _is_photograph(series: Any, every: list[Any]) -> bool:
    if series.keyframe.subfiletype & _MACRO_BIT:
        return True
    named = _PHOTOGRAPH.search(series.name)
    if not named:
        return False
    if series.name.lower() in (named[0].lower(), f"{named[0].lower()} image"):
        return True
    # Converters name scans after the file, so a word that every name has says nothing.
    return not all(named[0] in other.name for other in every)


def _aperio_image(tiff: tifffile.TiffFile) -> Image:
    """Gather an SVS file's levels: its tiled pages, of which focal planes share a size."""
    first = tiff.pages.first
    size = first.imagewidth, first.imagelength
    by_width: dict[int, list[Plane]] = defaultdict(list)
    for page in (page.aspage() for page in tiff.pages):
        if (page.dataoffsets[-1] + page.databytecounts[-1]) > tiff.filehandle.size:
            raise SlideError("it is cut short. Copy it again")
        is_level = page.is_tiled and same_shape(size, (page.imagewidth, page.imagelength))
        if is_level and not _APERIO_PHOTOGRAPH.search(page.description):
            by_width[page.imagewidth].append([page])
    levels = [_sharpest(by_width[width]) for width in sorted(by_width, reverse=True)]
    focal_planes = len(by_width[first.imagewidth]) * first.imagedepth
    return Image(levels, _pixel_size(tiff, first, {}), _bits_in_use(first, {}), focal_planes)


def _series_image(tiff: tifffile.TiffFile, series: Any, ome: dict[str, str]) -> Image:
    in_this_file = all(page is not None and page.parent is tiff for page in series.pages)
    if set(series.axes) - set("ZYXSC") or not in_this_file:
        raise SlideError(
            "it is a stack of images, or is spread over several files. Export one plane as one file"
        )
    page = series.keyframe
    planes = [_focal_planes(level) for level in series.levels]
    levels = list(map(_sharpest, planes))
    focal_planes = len(planes[0]) * page.imagedepth
    return Image(levels, _pixel_size(tiff, page, ome), _bits_in_use(page, ome), focal_planes)


def _focal_planes(level: Any) -> list[Plane]:
    """Group a level's pages by their depth of focus."""
    pages = list(level.pages)
    if "Z" not in level.axes or level.keyframe.imagedepth > 1:
        return [pages]
    depth = level.shape[level.axes.index("Z")]
    numbers = np.arange(len(pages))
    if 0 <= level.axes.find("C") < level.axes.index("Z"):
        by_depth = numbers.reshape(-1, depth).T
    else:
        by_depth = numbers.reshape(depth, -1)
    return [[pages[number] for number in row] for row in by_depth]


def _sharpest(planes: list[Plane]) -> Plane:
    """Pick the focal plane that compressed least, as detail does, or else the middle one."""

    def merit(number: int) -> tuple[int, int]:
        stored = sum(sum(page.databytecounts) for page in planes[number])
        return stored, -abs(number - len(planes) // 2)

    return planes[max(range(len(planes)), key=merit)]


def _ome_pixels(tiff: tifffile.TiffFile) -> dict[int, dict[str, str]]:
    """Find the attributes of OME's `Pixels` element for each series, by its number."""
    if not tiff.is_ome:
        return {}
    root = ElementTree.fromstring(tiff.ome_metadata or "")
    unused = [pixels.attrib for pixels in root.findall("{*}Image/{*}Pixels")]
    described = {}
    for number, series in enumerate(tiff.series):  # tifffile skips an image that has no pages
        size = str(series.keyframe.imagewidth), str(series.keyframe.imagelength)
        for pixels in unused:
            if (pixels["SizeX"], pixels["SizeY"]) == size:
                described[number] = pixels
                unused.remove(pixels)
                break
    return described


def _bits_in_use(page: Any, ome: dict[str, str]) -> int | None:
    """Read how many of each sample's bits are said to be used, as with 12 stored in 16."""
    if "SignificantBits" in ome and int(ome["SignificantBits"]) < page.bitspersample:
        return int(ome["SignificantBits"])
    for name in ("MaxSampleValue", "SMaxSampleValue"):
        if name in page.tags:
            return int(np.max(page.tags[name].value)).bit_length()
    return None


def _pixel_size(
    tiff: tifffile.TiffFile, page: Any, ome: dict[str, str]
) -> tuple[float, float] | None:
    """Read the microns per pixel, across and down, that the file states."""
    if tiff.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        mpp = float(stated[1].replace(",", "."))
        return mpp, mpp
    if "PhysicalSizeX" in ome:
        across = _ome_microns(ome, "PhysicalSizeX")
        if "PhysicalSizeY" in ome:
            return across, _ome_microns(ome, "PhysicalSizeY")
        return across, across
    unit = _TIFF_UNITS.get(page.resolutionunit)
    if tiff.is_imagej:
        unit = _MICRONS.get((tiff.imagej_metadata or {}).get("unit", ""), unit)
    if unit is None or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return unit / page.resolution[0], unit / page.resolution[1]


def _ome_microns(ome: dict[str, str], key: str) -> float:
    return float(ome[key]) * _MICRONS.get(ome.get(f"{key}Unit", "um"), 0)
