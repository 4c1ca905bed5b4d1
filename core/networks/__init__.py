"""The encoder of the paper, its decoders, and the baselines."""
