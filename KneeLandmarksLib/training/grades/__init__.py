"""Training of a network that grades a knee from its joint."""
