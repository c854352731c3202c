"""The augmented active appearance model."""
