"""Data sets, augmentation, losses, metrics and the training loop."""
