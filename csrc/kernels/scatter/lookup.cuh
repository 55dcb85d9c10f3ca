// The rows that the terms of a weighted scatter read, and their weights.
#pragma once

#include "kernels/scatter/job.h"

namespace gpuops::scatter {

template <class Offset>
struct Lookup {
  // Two places that are not in the updates: of an entry that is left out, and of one that reads the
  // fill value.
  static constexpr Offset kSkipped = kOutside<Offset>, kFilled = kSkipped - 1;

  Integers sources;
  int64_t source_count = 0;
  bool counts_back = false;
  const void* weights = nullptr;  // Null if the scatter has none.
  Offset source_step = 0;
  Pack<kVectorBytes> fill{};

  // Places in the updates are counted in rows of this many elements.
  Lookup(const Job& job, int64_t row_size)
      : sources(job.weighted ? job.weighted->sources : job.indices) {
    if (!job.weighted) return;
    weights = job.weighted->weights.data;
    source_count = job.updates.shape[job.axis];
    counts_back = job.weighted->counts_back;
    source_step = job.source_step / row_size;
    fill = job.weighted->fill;
  }

  template <class S, int N>
  __device__ void read(const Offsets<Offset, kOperands> (&at)[N], Offset (&places)[N],
                       S (&scales)[N]) const {
    int64_t found[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      places[i] = at[i][kSource];
      scales[i] = static_cast<const S*>(weights)[at[i][kWeight]];
    }
    sources.load(places, found);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int64_t row = found[i] + (counts_back && found[i] < 0 ? source_count : 0);
      places[i] = at[i][kUpdate] + Offset(row) * source_step;
      if (uint64_t(row) >= uint64_t(source_count))
        places[i] = row < 0 && !counts_back ? kSkipped : kFilled;
    }
  }

  template <class T>
  __device__ T element(const T* updates, Offset place) const {
    return place >= kFilled ? fill.get<T>(0) : updates[place];
  }
};

}  // namespace gpuops::scatter
