"""The Qt widgets. They show the document and send it commands."""
