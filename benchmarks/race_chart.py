"""The README's chart: one bar for each model, as SVG."""

from html import escape
from itertools import groupby

WIDTH, LEFT, TOP, ROW, GAP = 760, 250, 58, 17, 10
LONGEST_BAR = 4.0
PIXELS_PER_UNIT = (WIDTH - LEFT - 50) / LONGEST_BAR


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw_chart(rows: list[tuple[str, str, float]], machine: str) -> str:
    """Each row is a family, a model and its ratio."""
    parts = [
        text(10, 22, "Tensorkiln's speed over the fastest of LiteRT, ONNX Runtime and OpenVINO", 'font-weight="bold"'),
        text(10, 40, machine, 'fill="#666"'),
    ]
    y = TOP
    for family, members in groupby(rows, lambda row: row[0]):
        parts.append(text(10, y + 11, family, 'font-weight="bold"'))
        for _, model, ratio in members:
            length = min(ratio, LONGEST_BAR) * PIXELS_PER_UNIT
            colour = "#c8501e" if ratio >= 1 else "#888"
            parts.append(text(LEFT - 8, y + 11, model, 'text-anchor="end"'))
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{ROW - 4}" fill="{colour}"/>')
            parts.append(text(LEFT + max(length, PIXELS_PER_UNIT) + 5, y + 11, f"{ratio:.2f}x"))
            y += ROW
        y += GAP
    level = LEFT + PIXELS_PER_UNIT
    parts.append(f'<path d="M{level:.0f} {TOP - 4}V{y - 4}" stroke="#222"/>')
    parts.append(text(level, y + 10, "the fastest peer", 'text-anchor="middle"'))
    size = f'width="{WIDTH}" height="{y + 20}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#222">'
    return "\n".join([start, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
