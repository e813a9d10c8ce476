"""The site for a reader who has only a keyboard."""

import pytest

from .conftest import LAPTOP, each, settle


def has_focus(page, selector):
    return page.evaluate("(selector) => document.activeElement.matches(selector)", selector)


@pytest.mark.parametrize("name", ["book/index", "notebooks/01_setup"])
def test_three_presses_reach_the_first_slider(visit, name):
    page = visit(name, viewport=LAPTOP)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    settle(page)
    slider = page.locator(".explore input").first
    assert 48 < slider.bounding_box()["y"] < 200
    before = slider.input_value()
    page.keyboard.press("ArrowLeft")
    assert int(slider.input_value()) == int(before) - 1


def test_tab_passes_over_every_formula_in_a_chapter(visit):
    page = visit("notebooks/01_setup", viewport=LAPTOP)
    page.focus(".run-it a")
    while has_focus(page, "article *"):
        assert not has_focus(page, ".math, .math *")
        page.keyboard.press("Tab")
    assert has_focus(page, ".prev-next-area a")


def test_a_formula_is_a_tab_stop_only_while_it_scrolls(visit):
    page = visit("notebooks/01_setup")
    stops = page.locator("mjx-container[tabindex='0']")
    assert stops.count() == 0
    page.set_viewport_size({"width": 200, "height": 800})
    stops.first.focus()
    page.keyboard.press("ArrowRight")
    page.wait_for_function("document.activeElement.scrollLeft > 0")


def test_the_download_button_shows_its_focus_and_opens_its_menu(visit):
    page = visit("book/run", viewport=LAPTOP)
    button = page.locator(".dropdown-download-buttons > button")
    unfocused = button.screenshot()
    page.focus(".bd-header-article .primary-toggle")
    page.keyboard.press("Tab")
    assert has_focus(page, ".dropdown-download-buttons > button")
    assert button.screenshot() != unfocused
    assert button.evaluate("e => getComputedStyle(e).outlineStyle") == "solid"
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    assert has_focus(page, ".dropdown-download-buttons a")


def test_the_headers_buttons_stand_in_a_row_and_take_the_focus_without_scrolling(visit):
    page = visit("book/run", query="#the-source")
    settle(page)
    before = page.evaluate("scrollY")
    for button in page.locator(".bd-header-article button:visible").all():
        button.focus()
        settle(page)
        box = button.bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= 48
    assert page.evaluate("scrollY") == before > 0


@pytest.mark.parametrize("button", [".primary-toggle", ".secondary-toggle"])
def test_closing_a_drawer_returns_the_focus_to_its_button(visit, button):
    page = visit("book/run")
    page.press(f".bd-header-article {button}", "Enter")
    assert has_focus(page, "dialog[open], dialog[open] *")
    page.keyboard.press("Escape")
    settle(page)
    assert has_focus(page, button)


def test_closing_the_sidebar_on_a_laptop_keeps_the_focus(visit):
    page = visit("book/run", viewport=LAPTOP)
    page.press(".bd-header-article .primary-toggle", "Enter")
    assert each(page, ".pst-sidebar-hidden", "e.id") == ["pst-primary-sidebar"]
    assert has_focus(page, ".primary-toggle")
