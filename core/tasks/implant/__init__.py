"""Finding what a bone lacks, estimating the whole bone there, and carving the difference as a solid. All in mm."""

MOST_CLEARANCE_MM, MOST_THICKNESS_MM = 5.0, 20.0
