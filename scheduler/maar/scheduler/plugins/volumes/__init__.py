"""Where a pod's volumes allow it to run."""
