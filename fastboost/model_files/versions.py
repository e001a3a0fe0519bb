"""The format's version, and how the objects in earlier files are brought up to it.

To change what a kind stores, append a migration here, which raises the version, and then run
`tests/model_files/make_saved.py` to add that version's files to the tests.
"""

from collections.abc import Callable
from typing import Any

# Takes a kind's name and its fields, whose own objects are already built, and returns both anew.
Migration = Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]]

# The first takes version 1 to 2, the second 2 to 3, and so on.
MIGRATIONS: list[Migration] = []


def current_version() -> int:
    return len(MIGRATIONS) + 1


def migrated(name: str, fields: dict[str, Any], version: int) -> tuple[str, dict[str, Any]]:
    for migration in MIGRATIONS[version - 1 :]:
        name, fields = migration(name, fields)
    return name, fields
