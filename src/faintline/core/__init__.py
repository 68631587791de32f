"""Records, units and the physics that every other part shares."""
