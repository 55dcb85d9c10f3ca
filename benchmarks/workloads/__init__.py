from benchmarks.workloads import diagonal, gather, mod

WORKLOADS = [*diagonal.WORKLOADS, *gather.WORKLOADS, *mod.WORKLOADS]
