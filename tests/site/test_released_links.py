"""A link to a section of a released site still lands somewhere."""

import tomllib
from pathlib import Path

from ..environment import ROOT
from .conftest import SITE, address, anchors

RELEASED = Path(__file__).with_name("anchors_e2fbabc.txt").read_text("utf-8").split()
MOVED = tomllib.loads((ROOT / "book/publishing/moved.toml").read_text("utf-8"))


def exists(place):
    name, anchor = place.split("#")
    page = SITE / f"{name}.html"
    return page.exists() and anchor in anchors(page)


def test_every_released_section_exists_or_is_forwarded():
    lost = [place for place in RELEASED if not exists(place)]
    assert lost == [], "add these to book/publishing/moved.toml"


def test_only_a_section_that_is_gone_is_forwarded_and_to_one_that_exists():
    for old, new in MOVED.items():
        name, anchor = old.split("#")
        assert (SITE / f"{name}.html").read_text("utf-8").count(f' id="{anchor}"') == 1, old
        assert exists(new) and new not in MOVED, new


def test_an_old_link_lands_on_the_new_section(visit):
    page = visit("book/run")
    for old, new in MOVED.items():
        old_page, old_anchor = old.split("#")
        new_page, new_anchor = new.split("#")
        page.goto(f"{address(old_page)}#{old_anchor}", wait_until="commit")
        page.wait_for_url(f"{address(new_page)}#{new_anchor}")
    assert MOVED
