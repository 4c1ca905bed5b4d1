"""Scoring a model on a prepared data set, and the paper's two tables."""
