from benchmarks.workloads import (
    booleans,
    diagonal,
    gather,
    graph,
    layout,
    lookup,
    mod,
    scatter,
    segments,
    updates,
)

_FAMILIES = (diagonal, gather, mod, lookup, scatter, segments, graph, updates, booleans, layout)
WORKLOADS = [workload for family in _FAMILIES for workload in family.WORKLOADS]
