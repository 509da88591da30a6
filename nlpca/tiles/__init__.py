"""Fields that are larger than memory, worked through a tile at a time."""
