"""Finding what a bone lacks, estimating the whole bone there, and carving the difference as a solid. All in mm."""
