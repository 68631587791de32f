"""What can be measured of a sky, each turned into the engine's terms."""
