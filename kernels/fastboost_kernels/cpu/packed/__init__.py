"""Everything that reads a `PackedForest`."""
