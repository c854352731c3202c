"""Training of the networks that find a structure and place its landmarks, and of points added to a knee model."""
