"""A bar chart of speed ratios, as an SVG that reads on light and dark pages."""

import math
from html import escape

WIDTH, LABELS, ROW, TOP = 720, 150, 30, 44
LONGEST_BAR = 380
INK, BAR = "#768390", "#2f81f7"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def ratio_chart(title: str, ratios: dict[str, float], notes: dict[str, str]) -> str:
    """Bars start at 1, the peer's speed, and their scale is logarithmic: twice as fast is one length."""
    scale = LONGEST_BAR / max(1, *(math.log2(ratio) for ratio in ratios.values()))
    origin = LABELS + scale * max(0, *(-math.log2(ratio) for ratio in ratios.values()))
    height = TOP + ROW * len(ratios) + 24
    parts = [text(0, 18, title)]
    for row, (name, ratio) in enumerate(ratios.items()):
        top, end = TOP + row * ROW, origin + scale * math.log2(ratio)
        size = f'width="{abs(end - origin):.0f}" height="{ROW - 10}"'
        parts.append(text(LABELS - 10, top + 15, name, "end"))
        parts.append(f'<rect x="{min(origin, end):.0f}" y="{top}" {size} fill="{BAR}"/>')
        parts.append(text(max(origin, end) + 8, top + 15, f"{ratio:.1f}x, {notes[name]}"))
    parts.append(f'<path d="M{origin:.0f} {TOP - 6}V{height - 24}" stroke="{INK}"/>')
    parts.append(text(origin, height - 8, "PyTorch", "middle"))
    frame = f'width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="14"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>", ""])
