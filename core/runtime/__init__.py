"""Where the models run: the choice of device, the check of a GPU, first-run compiling, and diagnosis."""
