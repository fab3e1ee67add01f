"""The working grid, CRSs, and reading vector layers."""
