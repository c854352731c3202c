"""Making labels and following a training run, without a user interface and without torch."""
