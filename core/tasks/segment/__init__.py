"""`segment` and its steps: pose, inference, postprocessing, numbering, and a CT's bones."""
