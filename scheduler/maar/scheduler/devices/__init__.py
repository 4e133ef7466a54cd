"""What pods take of a node by name: claimed devices, shared cards and NUMA cells."""
