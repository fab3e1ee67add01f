"""From a block of imagery to probabilities: the runtimes, and the choice of region."""
