"""Questions about one operator, case or model: since when, which release, how to repeat it."""
