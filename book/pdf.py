"""Print the built site as one PDF, and have the site offer it."""

import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from publishing.binding import bind, read_parts
from publishing.offers import PDF, reveal_offers
from publishing.printing import find_chromium, print_book

ROOT = Path(__file__).resolve().parents[1]
SITE = ROOT / "_build" / "html"
BOUND = ROOT / "_build" / "bound.html"


def main() -> None:
    chromium = find_chromium()
    if chromium is None:
        sys.exit(
            "The PDF needs Chromium or Chrome on the PATH, or its path in CHROMIUM."
        )
    parts = read_parts(ROOT, SITE)
    BOUND.write_text(bind(ROOT, SITE, parts), "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        print_book(browser, BOUND, parts).write(SITE / PDF)
    reveal_offers(SITE)
    print(SITE / PDF)


if __name__ == "__main__":
    main()
