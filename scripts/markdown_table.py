"""Markdown tables that also line up as plain text."""

from collections.abc import Sequence

WIDEST_PADDING = 100  # one long message must not stretch every row


def markdown_table(heads: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """The columns after the first `text_columns` are aligned to the right."""
    lines = [[" ".join(text.split()).replace("|", r"\|") for text in line] for line in [heads, *rows]]
    widths = [min(max(map(len, column)), WIDEST_PADDING) for column in zip(*lines, strict=True)]
    lines.insert(
        1, ["-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)]
    )
    padded = (
        (text.ljust(widths[i]) if i < text_columns else text.rjust(widths[i]) for i, text in enumerate(line))
        for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)
