"""MetaImage, .mha and .mhd. VTK's reader ignores the direction of the axes, so the short header is parsed here."""

import zlib
from pathlib import Path

import numpy as np

from ...errors import MedPointsError
from ..checks import DEFLATE_RATIO, check_holds, check_voxels
from .voxels import Volume, layers_of, read_voxels

_TYPES = {"CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4"}
_TYPES |= {"ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8"}


def read(path: Path) -> Volume:
    header: dict[str, str] = {}
    with path.open("rb") as file:
        while "elementdatafile" not in header:
            if not (line := file.readline(1 << 16)):
                raise MedPointsError("The file is truncated, or is not MetaImage: its header has no ElementDataFile.")
            key, _, value = line.decode(errors="replace").partition("=")
            header[key.strip().lower()] = value.strip()
        start = file.tell()

    def numbers(default: np.ndarray, *keys: str) -> np.ndarray:
        return next((np.array(header[key].split(), float) for key in keys if key in header), default)

    def is_set(*keys: str) -> bool:
        return any(header.get(key, "").lower() == "true" for key in keys)

    shape = [int(size) for size in header["dimsize"].split()]
    if len(shape) not in (3, 4):
        raise MedPointsError(f"This is a {len(shape)}D image, and a label map has three dimensions.")
    if header.get("binarydata", "true").lower() != "true":
        raise MedPointsError("Its voxels are written as text. Save it as a binary MetaImage.")
    axes = numbers(np.eye(len(shape)), "transformmatrix", "rotation", "orientation").reshape(len(shape), -1)
    affine = np.eye(4)
    affine[:3, :3] = axes[:3, :3].T * numbers(np.ones(3), "elementspacing", "elementsize")[:3]
    affine[:3, 3] = numbers(np.zeros(3), "offset", "origin", "position")[:3]
    order = ">" if is_set("binarydatabyteordermsb", "elementbyteordermsb") else "<"
    dtype = np.dtype(order + _TYPES[header["elementtype"].removeprefix("MET_").removesuffix("_ARRAY")])
    claim = f"{' × '.join(map(str, shape))} voxels"
    shape.insert(0, int(header.get("elementnumberofchannels", 1)))
    needed = check_voxels(shape) * dtype.itemsize

    data = path
    if header["elementdatafile"].upper() != "LOCAL":
        data, start = path.parent / header["elementdatafile"], int(header.get("headersize", 0))
    size, compressed = data.stat().st_size, is_set("compresseddata")
    check_holds(needed, (size - max(start, 0)) * (DEFLATE_RATIO if compressed else 1), claim)
    with data.open("rb") as file:
        file.seek(start if start >= 0 else size - needed)
        if compressed:
            unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
            unpacked = unpacker.decompress(file.read(), needed + 1)
            check_holds(needed, len(unpacked) if unpacker.eof else 0, claim)
            voxels = np.frombuffer(unpacked, dtype, needed // dtype.itemsize).reshape(shape, order="F")
        else:
            voxels = read_voxels(file, shape, dtype)
    # ITK, whose format this is, works in LPS whatever AnatomicalOrientation says.
    return Volume(layers_of(np.moveaxis(voxels, 0, -1), affine), "LPS")
