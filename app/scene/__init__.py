"""Draws a picture's points with VTK, and finds the point under the cursor. No Qt."""
