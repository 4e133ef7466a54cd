"""Automatic PodGroups, for pods that name none."""
