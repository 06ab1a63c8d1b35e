"""Finds programs that cost more than others of the same meaning. See docs/testing.md."""
