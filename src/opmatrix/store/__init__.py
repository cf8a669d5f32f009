"""Run folders: written once, and read by every later stage."""
