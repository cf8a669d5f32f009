"""Sends a run to a Ray cluster."""
