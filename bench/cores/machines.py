"""Machines to plan for and to simulate, of any number of cores. Sizes are from their vendors."""

from steppe._engine.plan_overrides import Cache, Machine

# More cores than these are taken to be far apart, even if they share a cache.
CORES_OF_A_DIE = 8
KIB, MIB = 1 << 10, 1 << 20


def avx2(cores: int) -> Machine:
    """Zen 3: each eight cores share a last cache."""
    return Machine([1] * cores, 1, Cache(32 * KIB), Cache(512 * KIB), Cache(32 * MIB, 8), "avx2")


def avx512(cores: int) -> Machine:
    """Ice Lake: sockets of 32 cores."""
    caches = Cache(48 * KIB), Cache(1280 * KIB), Cache(48 * MIB, 32)
    return Machine([1] * cores, (cores + 31) // 32, *caches, "avx512")


def hybrid(cores: int) -> Machine:
    """Alder Lake: half the cores have half the speed."""
    speeds = [1] * (cores - cores // 2) + [0.5] * (cores // 2)
    return Machine(speeds, 1, Cache(48 * KIB), Cache(1280 * KIB), Cache(30 * MIB, 16), "avx2")


MACHINES = {describe.__name__: describe for describe in (avx2, avx512, hybrid)}
