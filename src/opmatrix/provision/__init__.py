"""Turns a cell into a stack that can run: its environment, its CANN and its variables."""
