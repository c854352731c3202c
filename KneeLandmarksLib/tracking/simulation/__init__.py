"""Seeded biplanar X-ray videos of a walking animal and of a bending knee, with their true landmarks."""
