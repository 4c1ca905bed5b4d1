"""Errors whose message is meant for the user."""


class MedPointsError(ValueError):
    """Bad input. The message names the cause, and is shown as it is, with no traceback."""
