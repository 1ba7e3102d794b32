"""Runs the README's snippets as they are written, with the real frameworks on SQLite."""

from __future__ import annotations

import asyncio
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest

README = Path(__file__).parents[1].joinpath("README.md").read_text()


def snippet(containing: str) -> str:
    (code,) = (code for code in re.findall(r"```python\n(.*?)```", README, re.DOTALL) if containing in code)
    return code


@pytest.fixture
def app(monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    monkeypatch.setitem(sys.modules, "app", ModuleType("app"))
    return sys.modules["app"]


def run(containing: str, app: ModuleType) -> None:
    exec(compile(snippet(containing), "README.md", "exec", dont_inherit=True), vars(app))  # noqa: S102


def test_the_first_lines(app: ModuleType) -> None:
    run("order_id =", app)
    run("AsyncSnowlease()", app)
    id, value = asyncio.run(app.new_order())
    assert id > app.order_id
    assert value.isdigit()


def test_the_fake(app: ModuleType) -> None:
    run("FakeSnowlease()", app)
    assert app.ids.next_value("tickets") == "SO20261225000043"


def test_sqlalchemy(app: ModuleType) -> None:
    from sqlalchemy import create_engine, insert, select
    from sqlalchemy.orm import Session

    run("sqlalchemy", app)
    engine = create_engine("sqlite://")
    app.Base.metadata.create_all(engine)
    before = app.ids.next_id()
    with Session(engine) as session:
        session.add_all([app.Order() for _ in range(50)])
        session.execute(insert(app.Order), [{}] * 50)
        stored = session.scalars(select(app.Order.id)).all()
    engine.dispose()
    assert len(set(stored)) == 100
    assert before < min(stored) < max(stored) < app.ids.next_id()


DJANGO_SETTINGS = """
INSTALLED_APPS = ["shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite"}}
"""
DJANGO_USE = """
import django
from django.core.management import call_command

django.setup()
call_command("makemigrations", "shop", verbosity=0)
call_command("migrate", verbosity=0)
call_command("makemigrations", "--check", verbosity=0)

from shop.models import Order, ids

before = ids.next_id()
Order.objects.create()
Order.objects.bulk_create(Order() for _ in range(99))
print(Order.objects.filter(id__gt=before, id__lt=ids.next_id()).count())
"""


@pytest.mark.usefixtures("importable")
def test_django(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/models.py").write_text(snippet("django"))
    (tmp_path / "settings.py").write_text(DJANGO_SETTINGS)
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "settings")
    assert subprocess.check_output([sys.executable, "-c", DJANGO_USE], cwd=tmp_path, text=True) == "100\n"
    assert "default=shop.models.new_id" in (tmp_path / "shop/migrations/0001_initial.py").read_text()
