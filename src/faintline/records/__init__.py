"""What passes between the parts: measurements, cubes, catalogues, priors and HEALPix maps."""
