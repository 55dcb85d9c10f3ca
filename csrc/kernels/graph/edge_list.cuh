// Finds the rows that an edge reads and writes.
#pragma once

#include "core/indices.h"
#include "core/layout.h"
#include "kernels/graph/graph.h"

namespace gpuops::graph {

inline constexpr uint32_t kPadding = kOutside<uint32_t>;

// Rows are numbered through all the examples of their array.
struct EdgeRows {
  uint32_t sender;    // kPadding if either end is out of range.
  uint32_t receiver;  // kPadding if this end is.
  uint32_t edge;
};

class EdgeList {
 public:
  // `nodes` is the array at the receivers and `per_edge` one with a row for each edge. The edges of
  // all the examples of `out` make up the list.
  EdgeList(const Edges& edges, const std::optional<Array>& order, Shape nodes, Shape per_edge,
           Shape out)
      : senders_(ids_in(edges.senders)),
        receivers_(ids_in(edges.receivers)),
        order_(ids_in(order)),
        sender_rows_(edges.features.shape[kRowAxis]),
        receiver_rows_(nodes[kRowAxis]),
        per_example_(edges.receivers.shape[kRowAxis]),
        examples_(examples_of(out, {edges.senders.value_or(edges.receivers).shape,
                                    edges.receivers.shape, edges.features.shape, nodes, per_edge})),
        count_(per_example_.value() * out.leading(kRowAxis + 1).count()) {}

  GPUOPS_INLINE uint32_t count() const { return count_; }

  // The edges at these places of the list, which are below `count()`.
  template <int N>
  __device__ void read(const uint32_t (&places)[N], EdgeRows (&rows)[N]) const {
    const Origin first[N] = {};
    if (count_ == per_example_.value()) return read_from(first, places, rows);
    // Two at a time, since the offsets of more would not fit in a kernel's registers.
    constexpr int kTogether = min(N, 2);
#pragma unroll
    for (int done = 0; done < N; done += kTogether) {
      uint32_t examples[kTogether], within[kTogether];
      for (int i = 0; i < kTogether; ++i) {
        const auto [example, place] = per_example_.divide(places[done + i]);
        examples[i] = example, within[i] = place;
      }
      Origin origins[kTogether];
      examples_(examples, origins);
      read_from(origins, within, rows + done);
    }
  }

 private:
  enum { kSenderIds, kReceiverIds, kSenderRows, kReceiverRows, kEdgeRows, kArrays };
  using Origin = Offsets<uint32_t, kArrays>;

  static const uint32_t* ids_in(const std::optional<Array>& ids) {
    return ids ? reinterpret_cast<const uint32_t*>(ids->data) : nullptr;
  }

  static Layout<kArrays> examples_of(Shape out, const std::array<Shape, kArrays>& shapes) {
    return Layout<kArrays>::of(out.leading(kRowAxis + 1), [&](int axis) {
      Layout<kArrays>::Strides strides;
      for (int i = 0; i < kArrays; ++i)
        strides[i] = shapes[i].leading(kRowAxis).broadcast_stride(axis + 1);
      return strides;
    });
  }

  // Each step loads for all N, so that the loads overlap. A negative id is a large unsigned one.
  template <int N>
  __device__ __forceinline__ void read_from(const Origin (&origins)[N], const uint32_t (&places)[N],
                                            EdgeRows* rows) const {
    uint32_t edges[N], senders[N], receivers[N];
    for (int i = 0; i < N; ++i) {
      receivers[i] = load_read_only(receivers_ + origins[i][kReceiverIds] + places[i]);
      edges[i] = places[i];
    }
    if (order_) {
      // Users hold the order, so it may have been damaged.
      for (int i = 0; i < N; ++i)
        edges[i] = min(load_read_only(order_ + origins[i][kReceiverIds] + places[i]),
                       per_example_.value() - 1);
    }
    for (int i = 0; i < N; ++i) senders[i] = edges[i];
    if (senders_) {
      for (int i = 0; i < N; ++i)
        senders[i] = load_read_only(senders_ + origins[i][kSenderIds] + edges[i]);
    }
    for (int i = 0; i < N; ++i) {
      const bool is_received = receivers[i] < receiver_rows_;
      rows[i] = {is_received && senders[i] < sender_rows_ ? origins[i][kSenderRows] + senders[i]
                                                          : kPadding,
                 is_received ? origins[i][kReceiverRows] + receivers[i] : kPadding,
                 origins[i][kEdgeRows] + edges[i]};
    }
  }

  const uint32_t *senders_, *receivers_, *order_;
  uint32_t sender_rows_, receiver_rows_;
  Divisor<uint32_t> per_example_;
  Indexer<uint32_t, kArrays> examples_;
  uint32_t count_;
};

}  // namespace gpuops::graph
