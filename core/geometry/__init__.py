"""Geometry that needs no model and no file: sampling, isosurfaces, voxelising, thresholds and solids."""
