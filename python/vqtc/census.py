"""What a plan needs and does on one rank."""

from __future__ import annotations

from dataclasses import dataclass

_UNITS = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


@dataclass(frozen=True)
class Census:
    """Counted from the schedule, for ranks that all have `memory_limit` (0: none).

    If that does not fit on every rank, the rest describes the leanest schedule. `census` has an
    "item: bytes" line per buffer. `operand_bytes` is the rank's own parts, which no limit counts.
    """

    rank: int
    memory_limit: int
    threads: int
    required_bytes: int
    preferred_bytes: int
    fits: bool
    census_bytes: int
    sent_bytes: int
    received_bytes: int
    operand_bytes: int
    flops: float
    route: str
    census: str

    def __str__(self) -> str:
        lines = [
            f"route: {self.route}",
            f"rank {self.rank}, threads: {self.threads}",
            f"  flops: {self.flops:.4g}",
            f"  sent: {readable(self.sent_bytes)}",
            f"  received: {readable(self.received_bytes)}",
            f"  its own operands, outside the limit: {readable(self.operand_bytes)}",
            f"  required: {readable(self.required_bytes)}",
            f"  preferred: {readable(self.preferred_bytes)}",
        ]
        if self.memory_limit:
            verdict = "fits" if self.fits else "does not fit"
            lines.append(f"  limit: {readable(self.memory_limit)}, which {verdict}")
            if (missing := self.required_bytes - self.memory_limit) > 0:
                lines.append(f"  missing: {readable(missing)}")
        lines.append(f"  census: {readable(self.census_bytes)}")
        lines += [f"    {item}" for item in self.census.splitlines()]
        return "\n".join(lines)


def readable(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    if power < 1:
        return f"{size} bytes"
    return f"{size} bytes ({size / 1024**power:.1f} {_UNITS[power - 1]})"
