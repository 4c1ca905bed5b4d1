"""What a user asks of the models."""
