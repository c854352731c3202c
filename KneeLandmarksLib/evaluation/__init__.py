"""Results against a reference: landmark errors, and the agreement of widths with a reader's. Start at `compare`."""
