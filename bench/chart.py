#!/usr/bin/env python3
"""Draws the last line of race.py's output as bars: bench/run race | bench/chart.py >docs/race.svg"""
import json, sys

LABEL, BAR, ROW = 130, 420, 18
loads = json.loads(sys.stdin.read().splitlines()[-1])
parts, y = [], 0
for load, field in loads.items():
    y += ROW + 10
    parts.append(f'<text x="10" y="{y}" font-weight="bold">{load}: requests a second</text>')
    for name, rate in sorted(field.items(), key=lambda entry: -entry[1]):
        y += ROW
        width = round(BAR * rate / max(field.values()))
        parts.append(f'<text x="10" y="{y}">{name}</text><text x="{LABEL + width + 6}" y="{y}">{rate:,}</text>'
                     f'<rect x="{LABEL}" y="{y - 11}" width="{width}" height="13" fill="{"#1f6feb" if name == "weir" else "#afb8c1"}"/>')
print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL + BAR + 80}" height="{y + 14}" font-family="sans-serif" font-size="13">',
      '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>", sep="\n")
