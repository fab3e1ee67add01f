"""From QGIS's layers to the engine's files, and back."""
