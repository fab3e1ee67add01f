"""Layers and pictures, as files."""
