"""Readers and writers of sequences, point tables, bones, calibrations and results."""
