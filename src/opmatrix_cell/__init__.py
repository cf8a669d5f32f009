"""What runs inside a cell: Python 3.9+, with only the standard library, numpy, torch and pytest."""
