"""Subjects, visits, pseudonyms, change and statistics."""
