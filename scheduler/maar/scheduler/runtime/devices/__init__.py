"""What the live scheduler writes, and waits for, so that pods get their devices."""
