"""`complete` and its steps: finding holes, and filling a gap."""
