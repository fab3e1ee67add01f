"""From any delivery of rasters to RGB windows on the grid."""
