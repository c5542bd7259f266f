"""Over 250 basis functions each, with few occupied orbitals in one and many in the other."""

import itertools
import math

BENZENE = [
    (element, (radius * math.cos(k * math.pi / 3), radius * math.sin(k * math.pi / 3), 0))
    for element, radius in (("C", 1.39), ("H", 2.48))
    for k in range(6)
]
WATER_LATTICE = [
    (element, (2.9 * i + x, 2.9 * j + y, 2.9 * k))
    for i, j, k in itertools.product(range(3), range(2), range(2))
    for element, x, y in (("O", 0, 0), ("H", 0.957, 0), ("H", -0.240, 0.927))
]

MOLECULES = {
    "benzene": {"atom": BENZENE, "basis": "cc-pvtz"},
    "water12": {"atom": WATER_LATTICE, "basis": "cc-pvdz"},
}
