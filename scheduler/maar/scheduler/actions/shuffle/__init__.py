"""The shuffle action: moves running pods, once it is proved that each has somewhere to go."""
