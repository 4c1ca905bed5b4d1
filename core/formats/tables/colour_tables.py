"""Lists of labels with their names and colours, as 3D Slicer and ITK-SNAP keep them."""

import csv
import re
from pathlib import Path

from ...anatomy.colours import Colour
from ...data.labelling import Labelling

_SLICER_LINE = re.compile(r"(?m)^[ \t]*(\d+)[ \t]+(\S+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+(\d+)(?:[ \t]+\d+)?[ \t]*$")
_SNAP_LINE = re.compile(r'(?m)^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+[\d.]+\s+[01]\s+[01]\s+"(.*)"')
_CSV_COLUMNS = ("LabelValue", "Name", "Color_R", "Color_G", "Color_B", "Color_A")
_CSV_HEADER = re.compile(r'"?LabelValue"?([,;\t])')
_FORMULAS = ("=", "+", "-", "@")


def write_colour_table(labelling: Labelling, path: Path) -> None:
    rows = [(label, labelling.name_of(label), colour) for label, colour in labelling.palette.items() if label > 0]
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        if path.suffix.lower() == ".ctbl":
            file.write("# Color table file\n0 Background 0 0 0 0\n")
            # Spaces separate the columns. Slicer shows each underscore as one.
            file.writelines(f"{k} {'_'.join(name.split()) or '_'} {r} {g} {b} 255\n" for k, name, (r, g, b) in rows)
            return
        writer = csv.writer(file)
        writer.writerow(_CSV_COLUMNS)
        writer.writerow([0, "Background", 0, 0, 0, 0])
        writer.writerows([label, _for_slicer(name), *colour, 255] for label, name, colour in rows)


def _for_slicer(name: str) -> str:
    """Slicer drops what comes before a doubled quote, obeys backslashes, and shows a spreadsheet's apostrophe.

    So only a name that a spreadsheet would run gets that.
    """
    name = " ".join(name.split()).replace('"', "'").replace("\\", "/")
    return f"'{name}" if name.startswith(_FORMULAS) else name


def read_colour_table(path: Path) -> dict[int, tuple[str, Colour]]:
    """Slicer's .ctbl or CSV, or ITK-SNAP's label descriptions. Empty for any other text."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.readline()
        # A folder of cases may hold as many tables of figures, and each case looks at all of them.
        text += file.read() if path.suffix.lower() != ".csv" or _CSV_HEADER.match(text) else ""
    rows = [(label, name, *colour) for label, *colour, name in _SNAP_LINE.findall(text)]
    if path.suffix.lower() == ".ctbl":
        rows = _SLICER_LINE.findall(text)
    elif header := _CSV_HEADER.match(text):
        table = csv.DictReader(text.splitlines(), delimiter=header[1])
        cells = ([row.get(title) or "" for title in _CSV_COLUMNS[:5]] for row in table)
        rows = [
            (label, name[1:] if name[:1] == "'" and name[1:].startswith(_FORMULAS) else name, *colour)
            for label, name, *colour in cells
            if name and all(number.strip().isdecimal() for number in (label, *colour))
        ]
    return {int(k): (name, (int(r) % 256, int(g) % 256, int(b) % 256)) for k, name, r, g, b in rows if int(k)}
