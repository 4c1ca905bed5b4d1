"""How points become a network's input. Training and inference both come through here, so they cannot drift apart."""
