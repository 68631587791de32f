"""Rest frequencies of far-infrared lines, in GHz."""

# CO from J = 1-0 to 30-29, as the CDMS and LAMDA catalogues list it. The molecule stretches as it spins,
# so the rungs fall short of multiples of the first: by 120 km/s at J = 8.
CO_GHZ = (
    *(115.2712018, 230.5380000, 345.7959899, 461.0407682, 576.2679305, 691.4730763),
    *(806.6518060, 921.7997000, 1036.9123930, 1151.9854520, 1267.0144860, 1381.9951050),
    *(1496.9229090, 1611.7935180, 1726.6025057, 1841.3455060, 1956.0181390, 2070.6159930),
    *(2185.1346800, 2299.5698420, 2413.9171130, 2528.1720600, 2642.3303459, 2756.3875840),
    *(2870.3394070, 2984.1814550, 3097.9093610, 3211.5187506, 3325.0052827, 3438.3646110),
)
CO_10_GHZ = CO_GHZ[0]

# Rounded to 0.01 GHz, which is within 1 km/s.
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
