"""Finding what a bone lacks, estimating the whole bone there, and carving the difference as a solid. All in mm."""

MOST_CLEARANCE_MM, MOST_THICKNESS_MM = 5.0, 20.0
CLEARANCE_MM = 0.1
THINNEST_MM = 1.0
"""What is thinner breaks off a print."""
