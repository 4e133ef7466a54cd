"""The network's tiers, as the scheduler, the operator and the webhook all understand them."""
