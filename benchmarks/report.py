"""Figures as Markdown tables and as a chart."""

from html import escape

MEASURES = {
    "start": "Start to tool list, stdio",
    "first_sync": "Empty cache to first skill",
    "update": "One-file commit to served",
    "first_load": "First load, stdio",
    "load": "Repeated load, stdio",
    "http": "Loads a second, HTTP",
    "http_session": "Loads a second, HTTP session",
    "memory": "Memory",
    "search": "Search",
    "p99_in_sync": "Slowest 1% during a sync",
}
_RATES = ("http", "http_session")


def seconds(value):
    return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def shown(measure, value):
    if value is None:
        return ""
    return f"{value:,.0f}" if measure in _RATES else f"{value:.0f} MB" if measure == "memory" else seconds(value)


def lead(measure, servers):
    """How many times better skillpack is than the best of the others."""
    ours = servers["skillpack"][measure]
    theirs = [figures[measure] for name, figures in servers.items() if name != "skillpack" and measure in figures]
    return theirs and (ours / max(theirs) if measure in _RATES else min(theirs) / ours)


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def contest(size, servers):
    def row(measure):
        times = lead(measure, servers)
        cells = (shown(measure, figures.get(measure)) for figures in servers.values())
        return [MEASURES[measure], *cells, f"{times:.1f}x" if times else ""]

    rows = map(row, MEASURES)
    return table([f"{size:,} skills", *servers, "Lead"], rows)


def chart(size, servers):
    """Bars in each group share a scale."""
    parts, top = [], 34
    for measure in ("start", "first_sync", "update", "load", "memory", "http"):
        values = {name: figures[measure] for name, figures in servers.items() if measure in figures}
        better = "more" if measure in _RATES else "less"
        parts.append(
            f'<text x="16" y="{top + 16}" font-weight="bold">{escape(MEASURES[measure])} ({better} is better)</text>'
        )
        for name, value in values.items():
            top += 20
            width, colour = max(2, 440 * value / max(values.values())), "#2563eb" if name == "skillpack" else "#9ca3af"
            parts.append(f'<text x="16" y="{top + 16}">{name}</text>')
            parts.append(f'<rect x="96" y="{top + 4}" width="{width:.0f}" height="15" fill="{colour}"/>')
            parts.append(f'<text x="{width + 102:.0f}" y="{top + 16}">{shown(measure, value)}</text>')
        top += 30
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{top}" font-family="sans-serif" font-size="13">'
    )
    title = f'<rect width="100%" height="100%" fill="white"/><text x="16" y="22" font-size="16">{size:,} skills</text>'
    return "\n".join([opening, title, *parts, "</svg>\n"])
