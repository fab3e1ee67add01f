"""The toolbar, the panel and their background tasks."""
