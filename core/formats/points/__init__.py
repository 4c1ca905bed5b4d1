"""Formats that hold arrays of points."""
