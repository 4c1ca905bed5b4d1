"""Formats that hold voxels: label maps and images."""
