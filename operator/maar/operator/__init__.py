"""The Job, Queue and PodGroup controllers, and the scheduler's supervisor."""

COMPONENT = "maar-operator"
