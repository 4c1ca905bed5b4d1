"""Runs in an environment with Kitware's slicer-core, which has 3D Slicer's own readers and a VTK of its own.

It opens every file of a folder, and writes what Slicer made of each to saved/report.json, with positions in RAS.
Slicer saves each segmentation and colour table there again.
"""

import json
import sys
from pathlib import Path

import numpy as np
import slicer
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4

SCENE = slicer.vtkMRMLScene()


def opened(kind, storage_kind, path):
    node, storage = map(SCENE.AddNewNodeByClass, (f"vtkMRML{kind}Node", f"vtkMRML{storage_kind}StorageNode"))
    storage.SetFileName(str(path))
    if not storage.ReadData(node):
        raise OSError(storage.GetUserMessages().GetAllMessagesAsString())
    return node, storage


def matrix_from(getter):
    getter(matrix := vtkMatrix4x4())
    return np.reshape(matrix.GetData(), (4, 4))


def voxels_of(image, affine, value):
    """How many have this value, and their centre."""
    extent = np.array(image.GetExtent())
    values = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F")
    indices = np.argwhere(values == value) + extent[::2]
    return {"count": len(indices), "centre": (affine @ [*indices.mean(axis=0), 1])[:3].tolist()}


def label_map(path):
    node = opened("LabelMapVolume", "VolumeArchetype", path)[0]
    image, affine = node.GetImageData(), matrix_from(node.GetIJKToRASMatrix)
    labels = np.unique(vtk_to_numpy(image.GetPointData().GetScalars()))[1:].tolist()
    segments = [voxels_of(image, affine, label) | {"label": label} for label in labels]
    return {"shape": image.GetDimensions(), "affine": affine.tolist(), "segments": segments}


def segmentation(path):
    node, storage = opened("Segmentation", "Segmentation", path)
    segments, found = node.GetSegmentation(), []
    for segment in map(segments.GetNthSegment, range(segments.GetNumberOfSegments())):
        image, label = segment.GetRepresentation("Binary labelmap"), segment.GetLabelValue()
        details = {"label": label, "name": segment.GetName(), "colour": [round(255 * x) for x in segment.GetColor()]}
        found.append(voxels_of(image, matrix_from(image.GetImageToWorldMatrix), label) | details)
    grid = slicer.vtkOrientedImageData()
    geometry = segments.GetConversionParameter("Reference image geometry")
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, grid, False)
    for crop in (False, True):
        storage.SetCropToMinimumExtent(crop)
        storage.SetFileName(str(path.parent / "saved" / f"{'cropped-' * crop}{path.name}"))
        storage.WriteData(node)
    affine = matrix_from(grid.GetImageToWorldMatrix).tolist()
    return {"shape": grid.GetDimensions(), "affine": affine, "segments": found}


def model(path):
    data = opened("Model", "Model", path)[0].GetPolyData()
    arrays = [data.GetPointData().GetArrayName(place) for place in range(data.GetPointData().GetNumberOfArrays())]
    return {"bounds": data.GetBounds(), "cells": data.GetNumberOfCells(), "arrays": arrays}


def colour_table(path):
    (node, storage), colour, found = opened("ColorTable", "ColorTable", path), [0.0] * 4, {}
    for label in filter(node.GetColorDefined, range(1, node.GetNumberOfColors())):
        node.GetColor(label, colour)
        found[label] = node.GetColorName(label), [round(255 * channel) for channel in colour[:3]]
    storage.SetFileName(str(path.parent / "saved" / path.name))
    storage.WriteData(node)
    return found


def report(path):
    readers = {".gz": label_map, ".nii": label_map, ".nrrd": segmentation, ".csv": colour_table, ".ctbl": colour_table}
    try:
        return readers.get(path.suffix, model)(path)
    except OSError as error:
        return {"error": str(error)}


if __name__ == "__main__":
    files = [path for path in Path(sys.argv[1]).iterdir() if path.is_file()]
    Path(sys.argv[1], "saved").mkdir(exist_ok=True)
    Path(sys.argv[1], "saved", "report.json").write_text(json.dumps({path.name: report(path) for path in files}))
