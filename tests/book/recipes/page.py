"""The code on the page "How to apply a temperature", and a way to run it as a reader would."""

import re

from ...environment import ROOT

PAGE = (ROOT / "book/libraries.md").read_text(encoding="utf-8")
_, *_PARTS = re.split(r"^#+ (.*)\n(?=\n)", PAGE, flags=re.M)
SECTIONS = dict(zip(_PARTS[::2], _PARTS[1::2], strict=True))
BLOCKS = {
    heading: re.findall(r"```python\n(.*?)```", text, re.S) for heading, text in SECTIONS.items()
}


def run(blocks, names, **settings):
    """Run blocks of code after `names`, with `settings` edited, and return the names they leave."""
    names, code = dict(names), "\n".join(blocks)
    for name, value in settings.items():
        code, changes = re.subn(rf"^{name} = .*", f"{name} = {value!r}", code, flags=re.M)
        assert changes == 1
    exec(code, names)
    return names


def run_section(heading, own=None):
    """Run a section, with a reader's `own` names in place of the example in its first block."""
    return run(BLOCKS[heading][1:], own) if own else run(BLOCKS[heading], {})
