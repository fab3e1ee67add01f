"""Networks, model files, the store and downloads. No geospatial library is imported here."""
