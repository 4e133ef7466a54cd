"""Decides which writes a Job needs. Nothing here does I/O or reads a clock.

`plan` is the outline. It starts from the checked `spec`, the `pods` and the `record` of what came
before, and makes the `pod_counts`. Then `commands`, `policies` and `transitions`, in that order,
may move the Job to another of its `phases`. Out come the `status`, the `podgroup` and the pods to
change. A Job that Volcano was running passes through `takeover` first.
"""
