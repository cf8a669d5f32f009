"""Turns a report into its outputs: the page, Markdown, JUnit, CSV, JSON and the terminal summary."""
