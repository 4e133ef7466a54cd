"""The Job controller. A change goes one way, through four steps:

`controller`  turns watch events into the keys of Jobs that need a pass.
`reconciler`  makes the pass, from the caches and from its `memory` of what they do not show yet.
`planning`    decides, without I/O, which writes the Job needs.
`writer`      makes them: status, `prerequisites`, PodGroup and pods.
"""
