"""CANN, side by side: finding or installing a version, and giving a cell its variables."""
