"""Store a release's interface, objects and results, in a folder named after its commit.

Copy this folder into a checkout of that commit. There, run `python -m tests.released.record third`,
naming the release's program, and copy the new folder back.
"""

import inspect
import json
import pickle
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

IMPORTED_CONSTANTS = ("EPSILON", "TYPE_CHECKING")


def folder(program):
    return Path(__file__).parent / program.COMMIT


def stored(commit):
    """Open the objects that a release pickled, by name."""
    return pickle.loads((Path(__file__).parent / commit / "objects.pickle").read_bytes())


@cache
def recorded(commit, part):
    """Return a release's "interface", "results" or "advice", by name."""
    path = Path(__file__).parent / commit / f"{part}.json"
    return json.loads(path.read_text(encoding="utf-8"))


def parameters(function):
    """Return each parameter's name, kind and default. Return None for what takes no arguments."""

    def default(parameter):
        if parameter.default is parameter.empty:
            return None
        return repr(parameter.default).split(" at 0x")[0]  # addresses differ between runs

    is_exception = inspect.isclass(function) and issubclass(function, Exception)
    if is_exception or not callable(function):
        return None
    listed = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default(each)] for each in listed]


def public_names(module):
    """Return the names that a module exports, or defines without an underscore."""
    names = list(getattr(module, "__all__", ()))
    for name, value in vars(module).items():
        is_own = getattr(value, "__module__", "") == module.__name__
        is_constant = name.isupper() and name not in IMPORTED_CONSTANTS
        if (is_own or is_constant) and not name.startswith("_"):
            names.append(name)
    return names


def public_members(cls):
    """Map a class's public members, inherited ones too, to their parameters if they are methods."""
    members = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("coldpost"):
            members |= vars(owner)
    return {
        name: parameters(member) if inspect.isfunction(member) else None
        for name, member in members.items()
        if not name.startswith("_")
    }


def interface(program):
    """Map each public function, class and member to its parameters, if it takes any."""
    names = {module: public_names(import_module(module)) for module in program.MODULES}
    for module, listed in getattr(program, "LISTED", {}).items():
        names[module] = listed.split()

    signatures = {}
    for module in names:
        for name in names[module]:
            value = getattr(import_module(module), name)
            signatures[f"{module}:{name}"] = parameters(value)
            if inspect.isclass(value):
                for member, taken in public_members(value).items():
                    signatures[f"{module}:{name}.{member}"] = taken
    return signatures


def write(path, entries):
    """Write JSON with one entry on each line, so that a diff names the entry."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def record(program):
    target = folder(program)
    target.mkdir(exist_ok=True)
    objects = program.objects()
    results = {name: program.results(thing) for name, thing in objects.items()}
    (target / "objects.pickle").write_bytes(pickle.dumps(objects, protocol=4))
    write(target / "results.json", results)
    write(target / "interface.json", interface(program))
    if hasattr(program, "advice"):
        advice = {name: program.advice(thing) for name, thing in objects.items()}
        write(target / "advice.json", {name: told for name, told in advice.items() if told})


if __name__ == "__main__":
    record(import_module(f".{sys.argv[1]}", __package__))
