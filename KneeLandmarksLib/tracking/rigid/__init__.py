"""Bones as rigid bodies in 3D, fitted to the edges in two calibrated views."""
