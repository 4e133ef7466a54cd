"""Finds nodes for one gang within its quota, or says why there are none."""
