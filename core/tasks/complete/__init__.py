"""`complete` and its steps: finding holes, filling a gap, and estimating what a scan cut off."""
