"""The reader's error, and the two ways to spell the option that would settle it."""

import shlex


class UnreadableFile(ValueError):
    """A file is not a table of numbers, or could be read in two ways.

    Attributes
    ----------
    column
        Where a cell is not a number, the name of its column. Otherwise None.
    problem
        With `column`, a sentence that says which cell that is. It leaves out the advice, for
        a program whose users would mend it in another way.
    """

    def __init__(
        self, *args: object, column: str | None = None, problem: str | None = None
    ) -> None:
        super().__init__(*args)
        self.column = column
        self.problem = problem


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
