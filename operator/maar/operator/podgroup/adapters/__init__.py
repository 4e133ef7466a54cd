"""Pure adapters from the gangs of other APIs to a Volcano PodGroup."""
