"""Lists of labels with their names and colours, as 3D Slicer and ITK-SNAP keep them."""

import csv
import re
from pathlib import Path

from ...anatomy.colours import Colour
from ...data.labelling import Labelling
from .writing import as_text

_SLICER_LINE = re.compile(r"(?m)^[ \t]*(\d+)[ \t]+(\S+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+(\d+)(?:[ \t]+\d+)?[ \t]*$")
_SNAP_LINE = re.compile(r'(?m)^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+[\d.]+\s+[01]\s+[01]\s+"(.*)"')


def write_colour_table(labelling: Labelling, path: Path) -> None:
    rows = [(label, labelling.name_of(label), colour) for label, colour in labelling.palette.items() if label > 0]
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        if path.suffix.lower() == ".ctbl":
            file.write("# Color table file\n0 Background 0 0 0 0\n")
            # Spaces separate the columns. Slicer shows each underscore as one.
            file.writelines(f"{k} {'_'.join(name.split()) or '_'} {r} {g} {b} 255\n" for k, name, (r, g, b) in rows)
            return
        writer = csv.writer(file)
        writer.writerow(["LabelValue", "Name", "Color_R", "Color_G", "Color_B", "Color_A"])
        writer.writerow([0, "Background", 0, 0, 0, 0])
        writer.writerows([label, as_text(name), *colour, 255] for label, name, colour in rows)


def read_colour_table(path: Path) -> dict[int, tuple[str, Colour]]:
    """Slicer's .ctbl or ITK-SNAP's label descriptions. Empty for any other text."""
    text = path.read_text("utf-8-sig", "replace")
    rows = [(label, name, *colour) for label, *colour, name in _SNAP_LINE.findall(text)]
    if path.suffix.lower() == ".ctbl":
        rows = _SLICER_LINE.findall(text)
    return {int(k): (name, (int(r) % 256, int(g) % 256, int(b) % 256)) for k, name, r, g, b in rows if int(k)}
