"""What gateways and workspace workers both know of an episode."""
