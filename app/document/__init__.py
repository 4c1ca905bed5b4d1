"""What the user is working on: clouds, their edits and undo, and how they are to be drawn. No Qt and no VTK."""
