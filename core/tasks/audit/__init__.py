"""`audit` and `repair`, and the checks that they share."""
