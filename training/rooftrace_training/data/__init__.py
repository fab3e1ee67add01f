"""Labelled tiles, and the augmented crops that are cut from them."""
