"""Draws IDs as an app does that has installed the package. `tasks try-package` runs it outside the checkout."""

import asyncio
import sys
from pathlib import Path

import snowlease
from snowlease import AsyncSnowlease, Snowlease
from snowlease.testing import FakeSnowlease

folder = Path(snowlease.__file__).resolve().parent
assert Path(sys.prefix).resolve() in folder.parents, f"{folder} is not the installed package"
assert (folder / "py.typed").exists(), "type checkers would ignore the package"

drawn = [*Snowlease().next_ids(3), Snowlease().next_id(), asyncio.run(AsyncSnowlease().next_id())]
assert drawn == sorted(set(drawn)), drawn
assert Snowlease().next_value("tickets").startswith("SO")
assert FakeSnowlease().next_value("orders") == "1"
print("the installed package drew", *drawn)
