"""`classify`, which names a single structure."""
