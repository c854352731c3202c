"""All that is known of one image, who changed what, and the one form in which it is stored."""
