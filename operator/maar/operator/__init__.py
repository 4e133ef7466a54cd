"""The Job, Queue and PodGroup controllers, and the scheduler's supervisor."""
