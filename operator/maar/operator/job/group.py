"""The old path, until the last importer has moved to `planning`."""

from maar.operator.job.planning.podgroup import (
    CreateGroup,
    DeleteGroup,
    GroupWrite,
    PatchGroup,
    group_write,
)

__all__ = ["CreateGroup", "DeleteGroup", "GroupWrite", "PatchGroup", "group_write"]
