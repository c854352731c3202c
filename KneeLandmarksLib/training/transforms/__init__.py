"""The random changes that every task makes to its images: of place, tone, clutter, metal, disease and faults.

An image is a float32 array (rows, columns) with bright bone, from about 0 to 1. No transform changes the one that it is
given, and each takes all its draws from a NumPy generator.
"""
