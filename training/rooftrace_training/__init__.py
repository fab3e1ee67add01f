"""Training for Rooftrace's models. It needs the `train` extra."""
