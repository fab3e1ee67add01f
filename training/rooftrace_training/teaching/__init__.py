"""Teaching a model a region from a user's lesson."""
