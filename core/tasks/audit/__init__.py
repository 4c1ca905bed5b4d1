"""`audit` and its checks."""
