"""Runs the cells: a supervisor on the host, and workers in each cell."""
