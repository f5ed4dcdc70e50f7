"""Which pages of a TIFF are the pyramid, and how large a pixel is."""

import re
from typing import Any

import tifffile

from lymph_tf.errors import SlideError

_MICRONS = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "mm": 1e3, "cm": 1e4}
_MICRONS |= {"m": 1e6, "microns": 1.0, "\\u00B5m": 1.0}
_TIFF_UNITS = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
# tifffile calls any second Aperio page a thumbnail; a tiled one is a level, as in OpenSlide.
_NOT_TISSUE = ("label", "macro", "overview")


def _size(series: Any) -> tuple[int, int]:
    return series.keyframe.imagewidth, series.keyframe.imagelength


def _largest(tiff: tifffile.TiffFile) -> Any:
    return max(tiff.series, key=lambda series: _size(series)[0] * _size(series)[1])


def find_levels(tiff: tifffile.TiffFile) -> list[list[Any]]:
    """List the pages of each level, largest first, and never a label or a macro photograph."""
    main = _largest(tiff)
    width, height = _size(main)
    if _chain_is_cut(tiff):
        raise SlideError("it is cut short. Copy it again")
    if set(main.axes) - set("YXSC") or any(p is None or p.parent is not tiff for p in main.pages):
        raise SlideError(
            "it is a stack of images, or is spread over several files. Export one plane as one file"
        )
    levels = list(main.levels)
    for other in tiff.series:
        if other is main or other.name.lower().startswith(_NOT_TISSUE):
            continue
        across, down = _size(other)
        same_view = across < width and abs(across * height / width - down) <= 2
        if same_view and not tiff.is_ome and other.keyframe.is_tiled:
            levels += other.levels
        elif not same_view and across * down > width * height / 4 and across * down > 4e6:
            raise SlideError("it holds several scans. Export each as a file of its own")
    return [list(level.pages) for level in sorted(levels, key=_size, reverse=True)]


def _chain_is_cut(tiff: tifffile.TiffFile) -> bool:
    """Tell whether a page lies past the end of the file, where tifffile stops quietly."""
    position = tiff.pages.next_page_offset
    if position is None:
        return False
    tiff.filehandle.seek(position)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _ome_microns(pixels: dict[str, Any], key: str) -> float:
    return float(pixels[key]) * _MICRONS.get(pixels.get(f"{key}Unit", "um"), 0)


def pixel_size(tiff: tifffile.TiffFile, page: Any) -> tuple[float, float] | None:
    """Read the microns per pixel, across and down, that the file states."""
    if tiff.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)):
        mpp = float(stated[1].replace(",", "."))
        return mpp, mpp
    if tiff.is_ome:
        images = tifffile.xml2dict(tiff.ome_metadata or "")["OME"]["Image"]
        every = [image["Pixels"] for image in (images if isinstance(images, list) else [images])]
        ome = max(every, key=lambda pixels: pixels["SizeX"] * pixels["SizeY"])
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
