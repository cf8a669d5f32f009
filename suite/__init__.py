"""The shared operator suite. Each ops_*.py file declares one family."""
