"""The tools. Each is a panel that says what the stage shows, and what the mouse does in it."""
