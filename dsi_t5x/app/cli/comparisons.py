"""A comparison of runs as a table, for the terminal or for a paper."""

import enum
import re
from collections.abc import Sequence
from typing import Any

from dsi_t5x import console
from dsi_t5x.app.cli.printing import Result
from dsi_t5x.console import print_table

_SIGNIFICANT = 0.05
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # A row's end would read them.
}


class Style(enum.StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    LATEX = "latex"


def print_comparison(result: Result, style: Style = Style.TEXT) -> None:
    from dsi_t5x.evaluation.measures import label

    runs = result["runs"]
    labels = {name: label(name) for name, own in runs[0].items() if isinstance(own, dict)}
    footnote = (
        f"{console.counted(result['queries'], 'query', 'queries')}. Differences are from the first "
        f"run, and * marks p below {_SIGNIFICANT}."
    )
    if any(run.get("seeds", 1) > 1 for run in runs):
        footnote += " After a mean comes the standard deviation between seeds."
    printers = {Style.TEXT: _text, Style.MARKDOWN: _markdown, Style.LATEX: _latex}
    printers[style](result, labels, footnote)


def _text(result: Result, labels: dict[str, str], footnote: str) -> None:
    def span(ends: Sequence[float], sign: str = "") -> str:
        return " to ".join(f"{100 * end:{sign}.1f}" for end in ends)

    interval = f"{result['confidence']:.0%} interval"
    rows = [("", "Run", "Score", interval, "Difference", interval, "p", "")]
    for measure, label in labels.items():
        for number, run in enumerate(result["runs"]):
            own, test = run[measure], ("", "", "", "")
            if number:
                p, gap = own["p"], f"{100 * own['difference']:+.1f}"
                chance = "<0.001" if p < 0.001 else f"{p:.3f}"
                test = gap, span(own["difference_interval"], "+"), chance, "*" * (p < _SIGNIFICANT)
            score = _score(own, " ± ", ""), span(own["interval"])
            rows.append(("" if number else label, _name(run), *score, *test))
    print_table(rows, "<<>>>>><")
    print(footnote)


def _markdown(result: Result, labels: dict[str, str], footnote: str) -> None:
    plain = lambda text: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)
    rows = [["Run", *map(plain, labels.values())], ["---", *["--:"] * len(labels)]]
    for run in result["runs"]:
        rows.append([plain(_name(run)), *(_score(run[name], " ± ", r"\*") for name in labels)])
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print(f"\n{plain(footnote)}")


def _latex(result: Result, labels: dict[str, str], footnote: str) -> None:
    """It needs the package booktabs."""
    plain = lambda text: text.translate(str.maketrans(_LATEX))
    print(f"\\begin{{tabular}}{{l{'r' * len(labels)}}}", r"\toprule", sep="\n")
    print(" & ".join(["Run", *map(plain, labels.values())]), r"\\ \midrule")
    for run in result["runs"]:
        scores = (_score(run[name], r" $\pm$ ", "$^*$") for name in labels)
        print(" & ".join([plain(_name(run)), *scores]), r"\\")
    print(r"\bottomrule", r"\end{tabular}", f"% {footnote}", sep="\n")


def _name(run: Result) -> str:
    seeds = f" ({console.counted(run['seeds'], 'seed')})" if "seeds" in run else ""
    return console.printable(run["run"]) + seeds


def _score(own: dict[str, Any], plus_minus: str, star: str) -> str:
    spread = f"{plus_minus}{100 * own['seed_deviation']:.1f}" if "seed_deviation" in own else ""
    return f"{100 * own['mean']:.1f}{spread}{star * (own.get('p', 1) < _SIGNIFICANT)}"
