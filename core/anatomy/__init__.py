"""What structures are called, and the colours that they are shown in."""
