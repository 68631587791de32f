"""Rest frequencies of far-infrared lines, in GHz."""

CO_10_GHZ = 115.271208

LINES_GHZ = {
    "CII": 1900.54,
    "CI10": 492.16,
    "CI21": 809.34,
    "NII205": 1461.13,
    "NII122": 2459.38,
    "OI145": 2060.07,
    "OI63": 4744.78,
    "OIII88": 3393.01,
    "OIII52": 5785.88,
}

# Flux ratios I_J / I_1 for J = 1 to 8 (Daddi et al. 2015, as SIDES uses them).
CO_DIFFUSE = (1.0, 2.25, 2.3, 2.05, 1.4, 1.1, 0.75, 0.45)
CO_CLUMP = (1.0, 2.875, 5.25, 10.875, 16.125, 9.375, 5.25, 2.625)

CO_LADDER = tuple(
    j * (0.75 * diffuse + 0.25 * clump)
    for j, (diffuse, clump) in enumerate(zip(CO_DIFFUSE, CO_CLUMP, strict=True), start=1)
)
"""Luminosity ratios L_J / L_1 of a galaxy with a quarter of its CO(1-0) in clumps."""
