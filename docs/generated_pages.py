"""A MkDocs hook for the pages that are written elsewhere: the README, the changelog and the API reference."""

import importlib
import inspect
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
MODULES = [
    "fastboost",
    *(f"fastboost.{name}" for name in ("backend", "diagnostics", "plot", "neural", "dask")),
]


def _reference():
    """For each module, the full names of its public classes and functions."""
    for module in map(importlib.import_module, MODULES):
        public = {name: getattr(module, name) for name in module.__all__}
        yield module.__name__, {name: item for name, item in public.items() if not inspect.ismodule(item)}


def on_config(config):
    sections = [
        {module: [{name: f"api/{module}.{name}.md"} for name in items]} for module, items in _reference()
    ]
    config.nav.append({"API reference": sections})


def on_files(files, config):
    pages = {
        page: (ROOT / source).read_text().replace("](docs/", "](")
        for page, source in [("index.md", "README.md"), ("changelog.md", "CHANGELOG.md")]
    }
    for module, items in _reference():
        for name, item in items.items():
            pages[f"api/{module}.{name}.md"] = f"# {module}.{name}\n\n::: {item.__module__}.{item.__name__}"
    for page, content in pages.items():
        files.append(File.generated(config, page, content=content))
