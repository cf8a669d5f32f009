"""Says what would go wrong on this host, before anything is installed."""
