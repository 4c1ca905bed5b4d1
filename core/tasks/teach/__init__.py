"""Teaching the shipped segmenter new structures from a few labelled cases."""
