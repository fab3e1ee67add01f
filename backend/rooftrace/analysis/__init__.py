"""What is worked out from finished footprints."""
