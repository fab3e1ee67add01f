"""From probabilities to buildings, their outlines, and roads."""
