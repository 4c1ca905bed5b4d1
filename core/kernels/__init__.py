"""The operations that the networks spend their time in: a readable reference for each, and fast versions."""
