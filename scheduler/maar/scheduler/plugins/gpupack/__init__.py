"""Places each pod where it adds the least expected waste of GPUs, given the mix of pods."""
