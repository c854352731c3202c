"""Detectors: each turns one frame into candidate positions of what it has learned."""
