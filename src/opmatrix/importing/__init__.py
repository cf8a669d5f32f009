"""Makes a run from JUnit files that were produced elsewhere."""
