"""Every public name can be found, and says what its arguments are."""

import inspect
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import faintline

ROOT = Path(faintline.__file__).parent
EXPORTING = [
    ".".join(("faintline", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__")
    for path in sorted(ROOT.rglob("*.py"))
    if re.search("^__all__", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("faintline")


def own_doc(thing):
    """A dataclass without a docstring is given its signature, which says nothing."""
    doc = thing.__doc__ or ""
    return "" if doc.startswith(f"{getattr(thing, '__name__', '')}(") else doc


def faults(place, function, doc):
    if not doc:
        return [f"{place} has no docstring"]
    arguments = inspect.signature(function).parameters if function else ()
    listed = re.findall(r"^ *([\w, ]+)(?: \[[^]]+\])?: ", doc, flags=re.MULTILINE)
    quoted = " ".join(re.findall("`([^`]+)`", doc) + listed)
    unnamed = [name for name in arguments if name not in ("self", "cls", *re.findall(r"\w+", quoted))]
    return [f"{place} does not name {', '.join(unnamed)}"] if unnamed else []


def faults_of_class(name, kind):
    """A base class can document what is inherited from it."""
    bases = [base for base in kind.__mro__ if is_ours(base)]
    doc = own_doc(kind) and " ".join(own_doc(base) + (base.__init__.__doc__ or "") for base in bases)
    found = faults(name, kind.__init__ if is_ours(kind.__init__) else None, doc)
    for member in sorted({member for base in bases for member in vars(base) if not member.startswith("_")}):
        versions = [vars(base)[member] for base in bases if member in vars(base)]
        doc = " ".join(filter(None, (version.__doc__ for version in versions)))
        if inspect.isfunction(function := getattr(versions[0], "__func__", versions[0])):
            found += faults(f"{name}.{member}", function, doc)
        elif hasattr(versions[0], "fget") or hasattr(versions[0], "attrname"):
            found += faults(f"{name}.{member}", None, doc)
    return found


@pytest.mark.parametrize("package", EXPORTING)
def test_docstrings_name_every_argument(package):
    module = pytest.importorskip(package, exc_type=ModuleNotFoundError)  # Cobaya is an extra
    found = []
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isclass(thing):
            found += faults_of_class(name, thing)
        elif callable(thing):
            found += faults(name, thing, own_doc(thing))
    assert not found, "\n".join(found)


@pytest.mark.parametrize("package", [name for name in EXPORTING if name != "faintline.cobaya"])
def test_dir_lists_the_public_names(package):
    module = import_module(package)
    assert set(module.__all__) <= set(dir(module))


def test_dir_of_the_package_is_its_names_and_subpackages():
    subpackages = {entry.name for entry in pkgutil.iter_modules(faintline.__path__) if entry.ispkg}
    assert {"Sky", "theory"} <= set(dir(faintline)) == set(faintline.__all__) | subpackages


def test_importing_and_listing_load_no_numerical_library():
    code = "import sys, faintline; dir(faintline); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
