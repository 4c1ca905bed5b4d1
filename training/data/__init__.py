"""Prepared data sets, and the samples drawn from them."""
