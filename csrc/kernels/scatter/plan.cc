#include "kernels/scatter/plan.h"

#include "kernels/scatter/geometry.h"

namespace gpuops::scatter {
namespace {

// Found on an H100. `python -m benchmarks.strategies` times each strategy beside the next best.
constexpr struct {
  // A table costs a little for each term, and a sort much for each entry and to start at all. So
  // tables win on rows of up to this many elements, which are called narrow.
  int64_t narrow_width = 8;
  // With few enough reads they win at any width: against a sort, and against sorted ids.
  int64_t few_reads = 2 << 20, very_few_reads = 1 << 18;
  // Sorted ids are no help until there are enough of them to fill a block.
  int64_t few_sorted_entries = 2048;
  // An axis that no table holds is cut into ranges, and each range reads all the terms.
  int64_t most_table_ranges = 2;
  // A partition beats a table that holds more bytes of whole rows than this. So does a sort whose
  // order serves several examples.
  int64_t most_row_table_bytes = 40 << 10, several_examples = 4;
  // A table uses whole sectors of wide rows if it holds this many columns. If it holds just one of
  // several, its reads cost this many times as much.
  int64_t wide_columns = 16, lone_column_cost = 4;
  // Tables are cleared and written out. That needs a term for this many bins, unless bins are few.
  int64_t most_sparsity = 16, few_bins = 1 << 23;
  // One block reduces this many entries on its own, and so needs no scratch.
  int64_t one_table_entries = 1024;
  // A longer bag is better shared among blocks, unless the output is large enough to fill a GPU.
  int64_t short_bag = 64, many_bag_bytes = 2 << 20;
  // The most scratch for partial results, which limits how many chunks the terms are cut into.
  int64_t table_partials_bytes = 32 << 20, row_partials_bytes = 8 << 20;
  // A table's chunk has at least this many terms.
  int64_t least_table_chunk = 2048;
  // Finding winners takes a word, and a thread's time, for each row of the output.
  int64_t most_rows_per_winner = 4;
} kTuning;

// The partition numbers entries and elements in 32 bits, and adds such numbers.
constexpr int64_t kMostPartitioned = 1 << 30;

class Planner {
 public:
  explicit Planner(const Problem& problem)
      : problem_(problem),
        layout_(problem),
        terms_(problem.terms()),
        entries_(layout_.entries.count()),
        outputs_(problem.outputs()) {
    for (int i = 0; i < problem.indexed_axis; ++i) {
      if (problem.axes[i].strides[kIndex] == 0 && problem.axes[i].strides[kOut] != 0)
        width_ *= problem.axes[i].size;
    }
  }

  bool can_run(Strategy strategy) const {
    if (problem_.order == Order::kGrouped && !can_use_groups(strategy)) return false;
    if (strategy == kTable) return !problem_.weighted || problem_.has_32_bit_terms();
    if (!layout_.fits) return false;
    switch (strategy) {
      case kPartition:
        return can_partition();
      case kPresorted:
        return is_sorted();
      case kFew:
        return !problem_.weighted && entries_ <= kFewEntries && layout_.has_32_bit_rows &&
               fits_32_bits(layout_.batches.count() * entries_ *
                            ceil_div(layout_.width, kWarpSize));
      case kBags:
        return problem_.weighted && problem_.order == Order::kAllZero &&
               problem_.axis_size() == 1 && layout_.column_stride == 1 && layout_.has_32_bit_rows;
      case kWinners:
        return problem_.reduction == Reduction::kLast && layout_.has_32_bit_rows &&
               layout_.batches.rank() == 0 &&
               output_rows() <= kTuning.most_rows_per_winner * entries_;
      case kDirect:
        return !problem_.weighted && layout_.has_32_bit_rows &&
               (problem_.order == Order::kUnique ||
                (problem_.reduction == Reduction::kLast && is_sorted()));
      default:
        return true;
    }
  }

  // Fastest first. Some may be unable to run, and some may come twice.
  std::array<Strategy, kStrategies + 2> ranking() const {
    const Strategy rival = best_without_table();
    return {kDirect,    beats(rival) ? kTable : rival,
            rival,      kFew,
            kPresorted, kBags,
            kSort,      kPartition,
            kWinners,   kTable};
  }

  int64_t scratch_bytes(Strategy strategy) const {
    Scratch counted = Scratch::for_counting();
    // A byte for each term, up to a limit.
    const int64_t row_partials = min(terms_, kTuning.row_partials_bytes);
    switch (strategy) {
      case kTable:
        return table_partials_bytes();
      case kPartition:
        return partition_bytes();
      case kSort: {
        const int key_bytes = layout_.has_32_bit_rows ? 4 : 8;
        SortSpace(counted, entries_, key_bytes, key_bytes);
        return counted.most_bytes_used() + row_partials;
      }
      case kWinners:
        counted.take<uint32_t>(output_rows());
        return counted.most_bytes_used();
      case kPresorted:
        return row_partials;
      case kBags:
        // One device's shard of many long bags is a few long bags, which need the partial results.
        return has_short_bags() ? 0 : row_partials;
      default:
        return 0;
    }
  }

  // More scratch, which makes a strategy faster but which it can do without. A partition cuts its
  // buckets more finely.
  int64_t spare_bytes(Strategy strategy) const {
    return strategy == kPartition && !BucketLayout(problem_, layout_).is_one_tile ? 3 * entries_
                                                                                  : 0;
  }

 private:
  bool is_sorted() const { return problem_.is_sorted(); }
  bool is_narrow() const { return width_ <= kTuning.narrow_width; }
  bool is_dense() const { return outputs_ <= kTuning.most_sparsity * terms_; }
  bool has_short_bags() const { return layout_.bag().size <= kTuning.short_bag; }
  int64_t column_bytes() const { return problem_.axis_size() * problem_.accumulator_bytes(); }
  int64_t output_rows() const { return outputs_ / layout_.width; }
  int64_t table_ranges() const { return ceil_div(column_bytes(), kMaxTableBytes); }

  // The sorted positions must be the entries' keys as they are.
  bool can_use_groups(Strategy strategy) const {
    return (strategy == kPresorted || strategy == kDirect) && layout_.has_32_bit_rows &&
           layout_.entries.rank() == 1 && entries_ == problem_.indices.shape.count() &&
           layout_.entries[0].strides[kOut] == 0 && problem_.step == layout_.width;
  }

  bool can_partition() const {
    if (problem_.weighted || is_sorted() || !is_narrow() || layout_.batches.rank() > 0 ||
        max(terms_, outputs_) > kMostPartitioned)
      return false;
    // A whole sort carries only single elements along.
    return layout_.width == 1 || !BucketLayout(problem_, layout_).is_one_tile;
  }

  Strategy best_without_table() const {
    if (can_run(kBags) && (has_short_bags() || problem_.out.bytes() >= kTuning.many_bag_bytes))
      return kBags;
    if (can_run(kFew)) return kFew;
    if (is_sorted()) return kPresorted;
    if (can_run(kWinners)) return kWinners;
    return can_run(kPartition) && is_dense() ? kPartition : kSort;
  }

  // Whether a table is faster than this other strategy.
  bool beats(Strategy rival) const {
    if (problem_.weighted && is_sorted()) return false;
    if (rival == kFew && !is_narrow() && terms_ > kTuning.very_few_reads) return false;
    if (outputs_ > kTuning.few_bins && !is_dense()) return false;

    // How many times over the table reads each term's sector.
    const bool has_lone_columns = 2 * column_bytes() > kMaxTableBytes && problem_.step != width_;
    int64_t reads = table_ranges() * (has_lone_columns ? kTuning.lone_column_cost : 1);
    if (!is_narrow()) {
      const int64_t wanted_bytes = column_bytes() * min(width_, kTuning.wide_columns);
      reads = max(reads, ceil_div(wanted_bytes, kMaxTableBytes));
    }
    const bool rival_sorts = !is_sorted() || entries_ <= kTuning.few_sorted_entries;
    if (double(reads) * terms_ + outputs_ <=
        (rival_sorts ? kTuning.few_reads : kTuning.very_few_reads))
      return true;
    if (!rival_sorts || !is_narrow() || reads > kTuning.most_table_ranges) return false;
    const bool shares_its_sort = kTuning.several_examples * entries_ * width_ <= terms_;
    if (rival != kPartition && !shares_its_sort) return true;
    return width_ == 1 ? reads == 1 : column_bytes() * width_ <= kTuning.most_row_table_bytes;
  }

  int64_t table_partials_bytes() const {
    if (double(terms_) * problem_.axis_size() <= double(kTuning.one_table_entries) * outputs_)
      return 0;
    // Each chunk may leave two whole tables, and two 8-byte targets.
    const int64_t table_bytes = min<int64_t>(4 * outputs_, kMaxTableBytes);
    const int64_t per_read = 8 * (1 + table_bytes / (4 * kTuning.least_table_chunk));
    return min<double>(double(per_read) * table_ranges() * terms_, kTuning.table_partials_bytes);
  }

  int64_t partition_bytes() const {
    Scratch counted = Scratch::for_counting();
    BucketLayout buckets(problem_, layout_);
    buckets.take_from(counted, problem_.dtype.bytes);
    if (buckets.is_one_tile)
      SortSpace(counted, entries_, sizeof(uint32_t),
                BucketLayout::value_bytes(problem_.dtype.bytes));
    const int64_t one_chunk =
        partials_bytes(1, layout_.width << buckets.bin_bits, problem_.accumulator_bytes());
    return counted.most_bytes_used() +
           max(min(8 * terms_, kTuning.table_partials_bytes), one_chunk);
  }

  const Problem& problem_;
  const RowLayout layout_;
  const int64_t terms_, entries_, outputs_;
  int64_t width_ = 1;  // The elements that share an index, inside the indexed axis.
};

}  // namespace

std::optional<Plan> plan(const Problem& problem, Strategies allowed, int64_t available) {
  const Planner planner(problem);
  for (const Strategy strategy : planner.ranking()) {
    if (!allowed[strategy] || !planner.can_run(strategy)) continue;
    const int64_t bytes = planner.scratch_bytes(strategy);
    if (bytes <= available)
      return Plan{strategy, min(bytes + planner.spare_bytes(strategy), available)};
  }
  if (allowed[kTable] && planner.can_run(kTable)) return Plan{kTable, available};
  return {};
}

ScratchBound scratch_bound(Strategy strategy) {
  if (strategy == kTable) return {kTuning.table_partials_bytes, 0};
  if (strategy == kDirect) return {0, 0};
  if (strategy == kPresorted || strategy == kBags) return {kTuning.row_partials_bytes, 0};
  // A sort with 64-bit keys, which can stand in for the others. Its five pieces are aligned.
  return {kTuning.row_partials_bytes + SortSpace::kFixedStateBytes + 5 * Scratch::kAlignment,
          4 * sizeof(uint64_t) + SortSpace::kStateBytesPerEntry};
}

}  // namespace gpuops::scatter
