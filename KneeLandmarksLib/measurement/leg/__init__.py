"""The leg beyond the knee: its points, its axes, and what is measured between them."""
