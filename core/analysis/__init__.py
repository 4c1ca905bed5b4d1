"""Figures about clouds, shared by the viewer, the command line and training."""
