"""`--report`: a command's tables, warnings, figures, configs and references, as one page to send on."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from faintline._version import __version__
from faintline.config.references import references
from faintline.core.display import as_html
from faintline.core.files import write_text
from faintline.core.output import report_path, reported_command, writing
from faintline.io.stored import read_toml
from faintline.io.tables import read_text

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

# The policy keeps the page from loading or running anything, whatever is in it.
_PAGE = """\
<!DOCTYPE html><meta name="generator" content="faintline {command}">
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
h1 {{ margin-bottom: 0 }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 2rem }}
section {{ overflow-x: auto }}
p {{ margin: 0.4rem 0 }}
table {{ border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }}
caption {{ font-weight: bold; text-align: left }}
th, td {{ padding: 0.2rem 0.7rem; text-align: left; vertical-align: top }}
thead {{ border-bottom: 1px solid #222 }}
tbody tr:nth-child(even), pre {{ background: #f4f4f4 }}
pre {{ padding: 1rem; overflow-x: auto; font-size: 0.85rem }}
figure {{ margin: 1.5rem 0; break-inside: avoid }}
figcaption, .origin {{ color: #666 }}
img {{ max-width: 100%; max-height: 95vh }}
#warnings {{ color: #8A5200 }}
</style>
<h1>{title}</h1>
<p class="origin">Made by <code>faintline {command}</code>, version {version}.</p>
{sections}
</html>
"""


def write_report(
    command: str,
    folder: Path,
    shown: "Iterable[Table | Text | str]",
    warnings: Iterable[str],
    files: Sequence[Path],
    *,
    force: bool,
) -> Path:
    """Write the report in `folder`. Of `files`, the PNG figures, TOML configs and CSV tables go in."""
    figures, configs, tables = (
        [path for path in files if path.suffix == suffix and path.is_file()]
        for suffix in (".png", ".toml", ".csv")
    )
    results = "\n".join(map(as_html, shown))
    unshown = [text for text in dict.fromkeys(map(escape, warnings)) if text not in results]
    cited = references(command, map(read_toml, configs))
    sections = {
        "Warnings": "".join(f"<p>{text}</p>" for text in unshown),
        "Results": results + "".join(_listing(path, folder, "" if results else "open") for path in tables),
        "Figures": "\n".join(map(_figure, figures)),
        "What to cite": _citations((each.part, each.works) for each in cited),
        "Config": "\n".join(_listing(path, folder, "open" if len(configs) == 1 else "") for path in configs),
    }
    body = "\n".join(
        f'<section id="{heading.lower().replace(" ", "-")}"><h2>{heading}</h2>\n{content}\n</section>'
        for heading, content in sections.items()
        if content
    )
    title = escape(folder.resolve().name)
    path = report_path(folder, command)
    with writing(folder, files, force=force, last=path.name) as output:
        output.claim([path.name], renewed=reported_command(path) == command)
        page = _PAGE.format(command=command, title=title, version=__version__, sections=body)
        write_text(output.stage / path.name, page)
    return path


def _figure(path: Path) -> str:
    name, image = escape(path.stem), f"data:image/png;base64,{b64encode(path.read_bytes()).decode()}"
    return f'<figure><img alt="{name}" src="{image}"><figcaption>{name}</figcaption></figure>'


def _listing(path: Path, folder: Path, state: str) -> str:
    name = path.name if path.parent == folder else f"{path.parent.name}/{path.name}".lstrip("/")
    return f"<details {state}><summary>{escape(name)}</summary><pre>{escape(read_text(path))}</pre></details>"


def _citations(cited: Iterable[tuple[str, str]]) -> str:
    rows = (
        f"<tr><td>{escape(part.replace('`', ''))}</td><td>{escape(works)}</td></tr>" for part, works in cited
    )
    return (
        f"<p>Name faintline {__version__}, the sources of your own data, and this work.</p>"
        f"<table><thead><tr><th>For</th><th>Cite</th></tr></thead>{''.join(rows)}</table>"
    )
