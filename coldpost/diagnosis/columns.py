"""A data frame's column names, which a report compares with those of later frames."""

from typing import Any

from .._inputs import listed, quoted
from .._numerics.fit_warnings import warn


def column_names(features: Any) -> tuple[str, ...]:
    """Return a data frame's column names. Anything else has none."""
    return tuple(str(name) for name in getattr(features, "columns", ()))


def require_same_columns(features: Any, fitted_names: tuple[str, ...]) -> None:
    """Refuse the fit's columns in another order, and warn of columns with other names."""
    names = column_names(features)
    if len(names) != len(fitted_names) or names == fitted_names:
        return  # a wrong number of columns is refused when they are read
    pairs = [(new, old) for new, old in zip(names, fitted_names, strict=True) if new != old]
    found = listed([quoted(new) for new, _ in pairs])
    expected = listed([quoted(old) for _, old in pairs])
    if sorted(names) == sorted(fitted_names):
        raise ValueError(
            f"features has the fit's columns in another order: {found} where the fit had "
            f"{expected}. Put them in the fit's order, as by features[training.columns]."
        )
    warn(
        f"features has {found} where the fit had {expected}. Columns are matched by position. "
        "If that is what you meant, pass an array."
    )
