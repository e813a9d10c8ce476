"""Make the stored runs of the book's page on networks. A stopped run resumes where it was."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import torch

PARTS = ("regression", "coverage", "classifiers", "sine")
READ_THE_FOLDER = ("regression", "coverage")
RETIRED = "transformer"  # still accepted, so that the parts named beside it run


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder of numeric CSV files, target last"
    )
    parser.add_argument("--out", type=Path, default=Path("_build/networks"))
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=[*PARTS, RETIRED],
        default=PARTS,
        metavar="PART",
        help=f"any of {', '.join(PARTS)}; by default, all",
    )
    options = parser.parse_args()
    if RETIRED in options.parts:
        options.parts = [part for part in options.parts if part != RETIRED]
        notice = f"The study no longer has a {RETIRED} part. Try classifiers."
        if not options.parts:
            parser.error(notice)
        print(notice, file=sys.stderr)
    return options


def main() -> None:
    options = parse_options()
    torch.set_num_threads(1)
    # Weights that decay towards zero would slow every method.
    torch.set_flush_denormal(True)
    for part in options.parts:
        # Each part needs its own library, so only those that were asked for are imported.
        run = import_module(f".{part}", __package__).run
        folders = [options.data] if part in READ_THE_FOLDER else []
        for name, table in run(*folders, options.out / "steps").items():
            path = options.out / f"network_{name}.csv"
            table.to_csv(path, index=False, float_format="%.5g")
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
