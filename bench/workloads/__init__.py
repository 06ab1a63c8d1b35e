"""The programs that are timed. These modules import engines, so only workers import them."""
