"""Predictions against a reference: landmark errors, and the agreement of measures and grades. Start at `compare`."""
