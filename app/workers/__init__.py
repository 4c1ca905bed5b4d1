"""Work that runs off the GUI thread: each job takes a request and returns a result."""
