"""Formats that hold vertices and faces."""
