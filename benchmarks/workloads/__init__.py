from benchmarks.workloads import booleans, diagonal, gather, layout, lookup, mod, scatter

_FAMILIES = (diagonal, gather, mod, lookup, scatter, booleans, layout)
WORKLOADS = [workload for family in _FAMILIES for workload in family.WORKLOADS]
