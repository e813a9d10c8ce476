"""Store a release's interface, objects and results, in a folder named after its commit.

With that commit's `coldpost` first on PYTHONPATH, run `python -P -m tests.released.record second`.
"""

import inspect
import json
import pickle
import sys
from importlib import import_module
from pathlib import Path


def folder(program):
    return Path(__file__).parent / program.COMMIT


def stored(commit):
    """Open the objects that a release pickled, by name."""
    return pickle.loads((Path(__file__).parent / commit / "objects.pickle").read_bytes())


def parameters(function):
    def default(each):
        return None if each.default is each.empty else repr(each.default).split(" at 0x")[0]

    if inspect.isclass(function) and issubclass(function, Exception):
        return None
    listed = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, default(each)] for each in listed]


def interface(modules):
    """Map each public function, class and member to its parameters, if it takes any."""
    found = {}
    for module in map(import_module, modules):
        for name, value in vars(module).items():
            is_own = getattr(value, "__module__", "") == module.__name__
            is_constant = name.isupper() and name not in ("EPSILON", "TYPE_CHECKING")  # imported
            is_exported = name in getattr(module, "__all__", ())
            if name.startswith("_") or not (is_own or is_constant or is_exported):
                continue
            path = f"{module.__name__}:{name}"
            found[path] = parameters(value) if callable(value) else None
            for owner in value.__mro__[::-1] if inspect.isclass(value) else ():
                members = vars(owner) if owner.__module__.startswith("coldpost") else {}
                for member, inner in members.items():
                    if not member.startswith("_"):
                        is_method = inspect.isfunction(inner)
                        found[f"{path}.{member}"] = parameters(inner) if is_method else None
    return found


if __name__ == "__main__":
    program = import_module(f".{sys.argv[1]}", __package__)
    made = program.objects()
    values = {name: program.results(thing) for name, thing in made.items()}
    (folder(program) / "objects.pickle").write_bytes(pickle.dumps(made, protocol=4))
    for name, entries in {"results": values, "interface": interface(program.MODULES)}.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (folder(program) / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
