"""Comparing shapes: a vector for each, and one laid on another."""
