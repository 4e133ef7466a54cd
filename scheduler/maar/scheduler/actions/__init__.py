"""Whose turn it is, and what a turn does: admit, place, evict or reserve."""
