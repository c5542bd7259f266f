"""Geometric means and targets, over the records of all launches."""

from itertools import groupby
from statistics import geometric_mean

from bench.einsum import chart
from bench.options import parse
from bench.targets import Target, show

MOST_OVER_FLOOR = 1.25
TWO_CORES = ("ranks", "threads")

# A vqtc call that is given its output meets each peer in whichever form is faster.
PEERS = {
    "python": ["numpy", "tblis"],
    "python-out": ["numpy", "tblis", "numpy-out", "tblis-out"],
    "c": ["numpy", "tblis", "numpy-out", "tblis-out"],
}


def grouped(records, *fields):
    def key(record):
        return [record[field] for field in fields]

    return [(*values, list(own)) for values, own in groupby(sorted(records, key=key), key)]


def over_floor(records, who):
    return geometric_mean(record["seconds"][who] / record["floor"] for record in records)


def speed_ups(records, who, rivals, peers):
    """By case, vqtc's speed over the best of those peers in the rivals' records."""
    ratios = {}
    for record in records:
        same_case = [rival["seconds"] for rival in rivals if rival["case"] == record["case"]]
        times = [seconds[peer] for seconds in same_case for peer in peers if peer in seconds]
        if times:
            ratios[record["case"]] = min(times) / record["seconds"][who]
    return ratios


def lowest(description, ratios, least):
    if ratios:
        worst = min(ratios, key=ratios.get)
        yield Target(f"{description} ({worst})", ratios[worst], least=least)


def speed_targets(tuned):
    for variant, own in grouped(tuned, "variant"):
        for who in [who for who in PEERS if who in own[0]["seconds"]]:
            name = f"{variant}, {who}"
            for suite, cases in grouped(own, "suite"):
                description = f"{name}: time over floor on {suite} ({len(cases)} cases)"
                yield Target(description, over_floor(cases, who), most=MOST_OVER_FLOOR)
            numpy = [peer for peer in PEERS[who] if peer.startswith("numpy")]
            if ratios := speed_ups(own, who, own, numpy):
                description = f"{name}: x NumPy ({len(ratios)} cases)"
                yield Target(description, geometric_mean(ratios.values()), least=2)
            ratios = speed_ups(own, who, tuned, PEERS[who])
            yield from lowest(f"{name}: lowest x the best peer on two cores", ratios, 0.95)


def scaling_targets(timed):
    single = [record for record in timed if record["variant"] == "single"]
    busy = [r for r in timed if r["compute_bound"] and r["variant"] in TWO_CORES]
    for variant, own in grouped(busy, "variant"):
        if "c" in own[0]["seconds"] and (ratios := speed_ups(own, "c", single, ["c"])):
            description = f"{variant}, c: x one thread on {len(ratios)} compute-bound cases"
            yield Target(description, geometric_mean(ratios.values()), least=1.85)
            yield from lowest(f"{variant}, c: lowest x one thread", ratios, 1.85)


def save_chart(timed):
    variant, path = timed[0]["variant"], parse().chart
    own = [record for record in timed if record["variant"] == variant]
    cores = {"ranks": "two ranks", "threads": "two threads", "single": "one thread"}[variant]
    title = f"Speed from Python on {cores}, as a share of the hardware's limit"
    path.write_text(chart.draw(own, title), encoding="utf-8")
    print(f"\nThe chart is in {path}.")


def misalignment_targets(records):
    for kind in [kind for kind in records[0]["seconds"] if kind != "aligned"] if records else []:
        ratios = speed_ups(records, kind, records, ["aligned"])
        yield from lowest(f"misaligned, {kind}: lowest x aligned", ratios, 0.85)


def conclude(records):
    timed = [record for record in records if record["variant"] != "misaligned"]
    if timed:
        contenders = list(timed[0]["seconds"])
        print(f"\n{'Geometric means over floor':<29}" + "".join(f"{who:>11}" for who in contenders))
        for variant, suite, own in grouped(timed, "variant", "suite"):
            means = "".join(f"{over_floor(own, who):>11.2f}" for who in contenders)
            print(f"{f'{variant}, {suite} ({len(own)})':<29}{means}")
        save_chart(timed)
    tuned = [r for r in timed if r["suite"] != "untuned" and r["variant"] in TWO_CORES]
    misaligned = [record for record in records if record["variant"] == "misaligned"]
    show([*speed_targets(tuned), *scaling_targets(timed), *misalignment_targets(misaligned)])
