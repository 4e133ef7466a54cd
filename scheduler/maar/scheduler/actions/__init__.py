"""The steps of a scheduling pass."""
