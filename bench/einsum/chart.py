"""Draws the README's chart: how near each contender comes to the hardware's limit."""

from statistics import geometric_mean
from xml.sax.saxutils import escape

SERIES = {
    "vqtc": (["python", "python-out"], "#0b6bcb"),
    "NumPy": (["numpy", "numpy-out"], "#e08a00"),
    "pytblis": (["tblis", "tblis-out"], "#8a8f98"),
}
LEFT, WIDTH, TOP, BAR, GAP = 150, 480, 58, 7, 8


def text(x, y, words, anchor="start", fill="#333"):
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def shares(records):
    """By series, the floor over the time of its faster form, as a geometric mean."""
    return {
        name: geometric_mean(r["floor"] / min(r["seconds"][who] for who in timed) for r in records)
        for name, (forms, _) in SERIES.items()
        if (timed := [who for who in forms if who in records[0]["seconds"]])
    }


def draw(records, title):
    """One row for each chemistry case, and one for each other suite."""
    rows = {}
    for record in records:
        name = record["case"] if record["suite"] == "chem" else record["suite"]
        rows.setdefault(name, []).append(record)
    pitch = len(shares(records)) * BAR + GAP
    bottom = TOP + len(rows) * pitch
    parts = [text(10, 20, title)]
    for i, name in enumerate(shares(records)):
        parts.append(text(LEFT + 70 * i, 42, f"■ {name}", fill=SERIES[name][1]))
    for percent in range(0, 101, 25):
        x = LEFT + WIDTH * percent / 100
        parts.append(f'<path d="M{x:g} {TOP - 4}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x, bottom + 14, f"{percent} %", "middle"))
    for row, (name, own) in enumerate(rows.items()):
        y = TOP + row * pitch
        label = name if len(own) == 1 else f"{name}, {len(own)} cases"
        parts.append(text(LEFT - 8, y + pitch / 2, label, "end"))
        for i, (series, share) in enumerate(shares(own).items()):
            bar = f'y="{y + i * BAR}" width="{WIDTH * share:.0f}" height="{BAR - 1}"'
            parts.append(f'<rect x="{LEFT}" {bar} fill="{SERIES[series][1]}"/>')
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 24}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 12px sans-serif">',
            f'<rect {size} fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
