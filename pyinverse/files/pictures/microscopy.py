"""The descriptions that ImageJ and OME give a TIFF stack."""

import math
import sys
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from ...arrays import Array
from ..steps import Step

_OME_UNIT = "µm"  # Where the description names none.
_OME_FLOATS = {"float32": "float", "float64": "double"}


def imagej_steps(
    description: Mapping[str, Any], resolution: tuple[float, float]
) -> dict[str, Step]:
    """ImageJ keeps the unit and the depth of a voxel in its description, and the rest in tags."""
    unit = description.get("unit")
    if unit in (None, "pixel", "pixels", "inch") or not all(resolution):
        return {}
    steps = {
        "X": Step(1 / resolution[0], unit),
        "Y": Step(1 / resolution[1], description.get("yunit", unit)),
    }
    if description.get("spacing"):
        steps["Z"] = Step(abs(description["spacing"]), description.get("zunit", unit))
    return steps


def imagej_text(value: Any) -> Any:
    """ImageJ's description is ASCII, with escapes as in Java."""
    if not isinstance(value, str):
        return value
    return "".join(char if char.isascii() else f"\\u{ord(char):04X}" for char in value)


def _pixels_element(root: ElementTree.Element) -> ElementTree.Element:
    element = root.find("{*}Image/{*}Pixels")
    if element is None:
        raise ValueError("its OME description is in another file. Open that one.")
    return element


def ome_steps(description: str) -> dict[str, Step]:
    sizes = _pixels_element(ElementTree.fromstring(description)).attrib
    return {
        axis: Step(float(sizes[key]), sizes.get(f"{key}Unit", _OME_UNIT))
        for axis in "ZYX"
        if float(sizes.get(key := f"PhysicalSize{axis}", 0))
    }


def ome_description(original: str, pixels: Array, axes: str) -> bytes:
    """The original, changed to describe a new file that holds all of `pixels`' planes in order."""
    root = ElementTree.fromstring(original)
    root.attrib.pop("UUID", None)  # It identifies the input.
    element = _pixels_element(root)
    namespace = element.tag.removesuffix("Pixels")
    element.set("Type", _OME_FLOATS.get(pixels.dtype.name, pixels.dtype.name))
    element.attrib.pop("SignificantBits", None)  # Sharpening raises the peaks.
    if "BigEndian" in element.attrib:
        element.set("BigEndian", str(sys.byteorder == "big").lower())
    sizes = dict(zip(axes, pixels.shape, strict=True))
    # The old TiffData elements point at the input's planes, perhaps by its file name.
    stale = element.findall("{*}TiffData")
    if "Z" in sizes and str(sizes["Z"]) != element.get("SizeZ"):
        stale += element.findall("{*}Plane")
    for axis in sizes.keys() & set("ZYX"):
        element.set(f"Size{axis}", str(sizes[axis]))
    for child in stale:
        element.remove(child)
    planes = math.prod(size for axis, size in sizes.items() if axis not in "YXS")
    data = ElementTree.Element(f"{namespace}TiffData", IFD="0", PlaneCount=str(planes))
    element.insert(len(element.findall("{*}Channel")), data)
    # Readers look for the bare tag OME, so its namespace must be the default one.
    for node in root.iter():
        node.tag = node.tag.removeprefix(namespace)
    root.set("xmlns", namespace.strip("{}"))
    encoded: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return encoded
