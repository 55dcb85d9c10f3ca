// Chooses how a scatter runs, and sizes its scratch. This runs on the host alone.
//
// Python calls `plan` while it lowers, since XLA must know the scratch beforehand. The handler
// calls it again with the scratch that it was given, since its buffers may be one shard's, or may
// have had symbolic sizes. Neither depends on the GPU.
#pragma once

#include <array>
#include <bitset>
#include <string_view>

#include "kernels/scatter/problem.h"

namespace gpuops::scatter {

enum Strategy {
  kTable,      // Reduces into a table in shared memory that holds the indexed axis, or nearly.
  kPartition,  // Groups many narrow rows into ranges that each fit such a table.
  kSort,       // Sorts the entries, and reduces each run of equal keys.
  kPresorted,  // The same without the sort.
  kFew,        // Every block sorts the few entries for itself.
  kBags,       // A few lanes sum each bag of weighted rows, where all bags have one length.
  kDirect,     // Each entry writes its own row: all are unique, or only the last of a run counts.
  kWinners,    // For a last write: finds each row's last entry with atomics, and copies only that.
  kStrategies
};

inline constexpr std::array<std::string_view, kStrategies> kStrategyNames = {
    "table", "partition", "sort", "presorted", "few", "bags", "direct", "winners"};

using Strategies = std::bitset<kStrategies>;

struct Plan {
  Strategy strategy;
  int64_t scratch_bytes;
};

// The fastest of the `allowed` strategies whose scratch is `available`. A table makes do with any
// scratch, and is the last resort. Empty if none can run the problem, which must have terms.
std::optional<Plan> plan(const Problem& problem, Strategies allowed = Strategies().set(),
                         int64_t available = INT64_MAX);

// Scratch with which a strategy runs at full speed on a problem of any size.
struct ScratchBound {
  int64_t fixed_bytes, bytes_per_entry;
};

ScratchBound scratch_bound(Strategy strategy);

}  // namespace gpuops::scatter
