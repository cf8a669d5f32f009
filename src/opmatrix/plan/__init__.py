"""matrix.toml, read and expanded into cells."""
