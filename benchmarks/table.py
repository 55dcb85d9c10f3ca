"""Markdown tables, printed a row at a time."""

from collections.abc import Iterable
from typing import Any


def _cell(column: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if column.startswith("x ") else f"{value:.{value < 10:d}f}"
    return {True: "yes", False: "**no**"}.get(value, value)


def print_table(columns: list[str], rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the rows. Prints nothing if there is none."""
    printed = []
    for row in rows:
        if not printed:
            print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
        print(f"| {' | '.join(_cell(c, row.get(c, '')) for c in columns)} |", flush=True)
        printed.append(row)
    return printed
