"""Results as files for other programs and other people, outside a results folder."""
