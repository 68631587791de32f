"""Many mock fields, measured as real data are, to a prior on what cleaning and masking leave."""
