from benchmarks.workloads import diagonal, gather, lookup, mod, scatter

WORKLOADS = [w for family in (diagonal, gather, mod, lookup, scatter) for w in family.WORKLOADS]
