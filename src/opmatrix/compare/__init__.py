"""Changes between cells, and the verdict."""
