"""`python -m vqtc census`: what an einsum needs on each rank, without data or MPI."""

from __future__ import annotations

import argparse
import json
import math
import re
from dataclasses import asdict

from . import _arguments, _layout
from ._blueprint import Blueprint, Question, Request
from ._layout import REPLICATED, Layout, Placement, Seat
from .errors import AdmissionError, ArgumentError

_EXAMPLE = """\
A PLACE is "replicated", "root", one label for even slabs, or two for a grid of ranks.
Add a block size to deal blocks round the ranks, as in "ij:64".

example:
  python -m vqtc census "ki,kj->ij" i=17408 j=17408 k=3473408 \\
      --ranks 1000 --memory-limit 1GiB --output ij
"""
SUMMARY = "what an einsum needs on each rank, and how many ranks would fit a limit"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description, parser.epilog = f"Counts {SUMMARY}.", _EXAMPLE
    add = parser.add_argument
    add("subscripts", help='in quotes, as in "ki,kj->ij"')
    add("extents", nargs="+", metavar="LABEL=EXTENT", help="as in k=1e8, or i=j=100")
    add("-n", "--ranks", type=int, default=1, metavar="P", help="default: 1")
    add("-m", "--memory-limit", metavar="SIZE", help="of each rank, as in 2GiB")
    add("--threads", type=int, default=1, metavar="N", help="of each rank; default: 1")
    add("--operands", nargs="+", metavar="PLACE", help="default: each along its longest axis")
    add("--output", default="replicated", metavar="PLACE", help="default: replicated")
    add("--grid", type=int, nargs=2, metavar="N", help="default: as square as P allows")
    add("--dtype", nargs="+", default=["float64"], help="float64 (the default) or complex128")
    add("--summation", default="pairwise", help="pairwise (the default) or compensated")
    add("--order", metavar="LABELS", help="the shared summed labels, outermost first")
    add("--path", metavar="PAIRS", help='the order of a chain, as in "[(0, 1), (0, 1)]"')
    add("--same", action="store_true", help="the first two operands are one array")
    add("--out", action="store_true", help="the caller has the output, so it is not counted")
    add("--rank", type=int, default=-1, help="default: the one that needs most")
    add("--json", action="store_true", help="print one JSON object")


def _extents(words: list[str]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for word in " ".join(words).replace(",", " ").split():
        match = re.fullmatch(r"((?:[a-zA-Z]=)+)(\d{1,20})(?:e(\d\d?))?", word)
        if match is None:
            raise ArgumentError(f"an extent is written like k=4096, k=1e8 or i=j=64, not {word!r}")
        extent = _arguments.integer(word, int(match[2]) * 10 ** int(match[3] or 0))
        extents |= dict.fromkeys(match[1][::2], extent)
    return extents


def _per_operand(name: str, values: list[str], count: int) -> list[str]:
    if len(values) not in (1, count):
        raise ArgumentError(f"{name} takes one value, or one for each of the {count} operands")
    return values * (count // len(values))


def _placement(place: str, term: str | None, ranks: int, grid: list[int] | None) -> Placement:
    """`term` is an operand's labels. The output's are left to the planner, which knows them."""
    if place in ("replicated", "root"):
        return REPLICATED if place == "replicated" else Placement(_layout.Kind.ROOT)
    match = re.fullmatch(r"([a-zA-Z]{1,2})(?::(\d{1,20}))?", place)
    if match is None:
        raise ArgumentError(f"a place is replicated, root, k, ij or ij:64, not {place!r}")
    labels = match[1]
    if term is not None and not set(labels) <= set(term):
        raise ArgumentError(
            f"the operand {term!r} cannot be split along {labels!r}; name its own labels"
        )
    if len(labels) == 1:
        grid = [ranks]
    elif grid is None:
        side = max(n for n in range(1, math.isqrt(ranks) + 1) if ranks % n == 0)
        grid = [ranks // side, side]
    axes = labels if term is None else [term.index(label) for label in labels]
    return _layout.placement(None, axes, grid, match[2] and int(match[2]), None) or REPLICATED


def _request(options: argparse.Namespace) -> Request:
    ranks = _arguments.integer("--ranks", options.ranks, least=1, bits=31)
    extents = _extents(options.extents)
    terms = "".join(options.subscripts.split()).partition("->")[0].split(",")
    if not all(re.fullmatch("[a-zA-Z]*", term) for term in terms):
        raise ArgumentError('the subscripts must be letters, without "..."')
    labels = set("".join(terms))
    if missing := labels - extents.keys():
        raise ArgumentError(
            f"there is no extent for {', '.join(sorted(missing))}; add it as in k=100"
        )
    if unused := extents.keys() - labels:
        raise ArgumentError(f"the subscripts have no {', '.join(sorted(unused))}; leave it out")
    longest = [max(term, key=extents.__getitem__, default="replicated") for term in terms]
    places = _per_operand("--operands", options.operands or longest, len(terms))
    dtypes = _per_operand("--dtype", options.dtype, len(terms))
    operands = tuple(
        Layout(
            _arguments.dtype_code(dtype),
            tuple(extents[label] for label in term),
            _placement(place, term, ranks, options.grid),
        )
        for term, place, dtype in zip(terms, places, dtypes, strict=True)
    )
    if options.same and operands[:2] != (operands[0],) * 2:
        raise ArgumentError("--same needs two operands of one shape, dtype and place")
    return Request(
        options.subscripts,
        operands,
        (False,) * len(terms),
        _placement(options.output, None, ranks, options.grid),
        options.summation,
        options.order,
        Seat(0, ranks),
        options.path,
    )


def run(options: argparse.Namespace) -> str:
    blueprint = Blueprint(_request(options))
    question = Question(
        _arguments.integer("--rank", options.rank, least=-1),
        _arguments.memory_limit(options.memory_limit),
        _arguments.integer("--threads", options.threads, least=1),
        new_output=not options.out,
        same_array=options.same,
    )
    census, fewest, advice = blueprint.census(question), None, ""
    if question.memory_limit:
        try:
            fewest = blueprint.fewest_ranks(question)
            advice = f"\nfewest ranks that fit the limit, with the operands outside it: {fewest}"
        except AdmissionError as refusal:
            advice = f"\n{refusal}"
    if options.json:
        return json.dumps(asdict(census) | {"ranks": options.ranks, "fewest_ranks": fewest})
    return f"{blueprint}\n{census}{advice}"
