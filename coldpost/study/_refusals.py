"""The reader's error, and the two ways to spell the option that would settle it."""

import shlex


class UnreadableFile(ValueError):
    """A file is not a table of numbers, or could be read in two ways."""


class Arguments:
    """Spells options as the arguments of `read_table`."""

    def option(self, name: str, value: str) -> str:
        return f"{name}={value!r}"

    def switch(self, name: str) -> str:
        return f"{name}=True"

    def drop(self, column: str) -> str:
        return f"drop={[column]!r}"

    def decimal_choice(self) -> str:
        return "decimal='.' or decimal=','"


class Flags:
    """Spells options as the flags of the study's command."""

    def option(self, name: str, value: str) -> str:
        return f"{self.switch(name)} {shlex.quote(value)}"

    def switch(self, name: str) -> str:
        return "--" + name.replace("_", "-")

    def drop(self, column: str) -> str:
        return self.option("drop", column)

    def decimal_choice(self) -> str:
        return "--decimal . or --decimal , (with make, DECIMAL=. or DECIMAL=,)"


Spelling = Arguments | Flags
ARGUMENTS = Arguments()
FLAGS = Flags()
