"""Units, cosmology, haloes, bands, lines and instruments: what every model shares."""
