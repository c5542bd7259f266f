"""vqtc and its peers, ready to take turns on a case."""

import contextlib
from importlib.metadata import version

import vqtc
from bench.einsum import hosts, peers
from bench.einsum.problem import Data, Problem
from bench.harness import LAUNCH, WORLD, best_times, say
from bench.native import Context


class Contenders(contextlib.ExitStack):
    """Those that the options name. Leaving the block closes vqtc's contexts."""

    def __init__(self, options):
        super().__init__()
        self.options = options
        self.c_context = self.enter_context(contextlib.closing(Context(WORLD, LAUNCH.threads)))
        self.python_context = self.enter_context(vqtc.Context(WORLD)) if WORLD.size > 1 else None
        versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pytblis"))
        say(f"vqtc kernel {self.c_context.kernel}; {versions}; best of {options.repeats}")

    def time(self, case):
        """Each contender's best time, and the route that vqtc took from C."""
        problem = Problem(Data(case), case.aligned)
        makers = {
            "python": lambda out: hosts.from_python(self.python_context, problem, out),
            "c": lambda _: hosts.FromC(self.c_context, problem),
            "numpy": lambda out: peers.with_numpy(problem, out),
            "tblis": lambda out: peers.with_tblis(problem, out),
        }
        runs = {
            who: makers[who.removesuffix("-out")](problem.out if who.endswith("-out") else None)
            for who in self.options.who
        }
        best = best_times(runs, self.options.repeats, problem.check)
        return best, runs["c"].route if "c" in runs else ""
