"""Training of the networks that read a joint: the margin network, and the one that looks at its surroundings."""
