"""A seeded biplanar X-ray of a walking two-legged animal, with its true landmarks."""
