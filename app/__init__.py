"""The viewer and the command line."""
