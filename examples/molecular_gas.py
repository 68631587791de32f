"""How far the molecular gas density of configs/molecular_gas.toml depends on each survey and on the model.

One row downloads the star-formation table of Behroozi et al. 2013.
"""

from dataclasses import replace
from pathlib import Path

from scipy.special import ndtri

import faintline

joint = faintline.load(Path(__file__).parents[1] / "configs" / "molecular_gas.toml")
surveys = joint.likelihoods


def report(title, likelihoods=surveys, **changes):
    sky = replace(joint.sky, lines={"CO": replace(joint.sky.lines["CO"], **changes)})
    summary = faintline.Analysis(sky, likelihoods, joint.parameters, joint.sampler).sample().summary
    gas, scatter = summary["parameters"]["rho_H2"], summary["parameters"]["sigma_CO"]
    ends = " to ".join(f"{gas['intervals']['68'][end] / 1e7:.1f}" for end in ("lower", "upper"))
    print(
        f"{title:28} rho_H2 / 1e7 = {gas['median'] / 1e7:4.1f} ({ends}), scatter {scatter['median']:.2f},",
        f"chi2 {summary['chi2']:.1f} / {summary['dof']}",
    )


report("all three")
report("COLDz alone", {"coldz": surveys["coldz"]})
report("without COLDz", {name: surveys[name] for name in ("copss", "mmime")})
report("without COPSS II", {name: surveys[name] for name in ("mmime", "coldz")})

coldz = surveys["coldz"]
errors = {side: getattr(coldz.data, side) * ndtri(0.95) for side in ("sigma_low", "sigma_high")}
report("COLDz's ranges as 68%", surveys | {"coldz": replace(coldz, data=replace(coldz.data, **errors))})
report("no field variance", surveys | {"coldz": replace(coldz, area_deg2=None, field_variance=False)})

for name in ("behroozi13", "behroozi19", "silva15"):
    report(name, star_formation=name)
report("haloes above 1e11 Msun", log10_M_min=11)
