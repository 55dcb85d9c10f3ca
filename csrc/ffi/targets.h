// The custom-call targets that the module registers with XLA.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "xla/ffi/api/c_api.h"

namespace gpuops {

struct Stages {
  std::string_view target;
  XLA_FFI_Handler* initialize;  // Loads the call's kernels.
  XLA_FFI_Handler* execute;
  XLA_FFI_Handler* check;  // For tests: an execute stage that only checks, and so needs no GPU.
};

std::vector<Stages> all_targets();

// In the order that the handlers of graphs take them.
std::vector<std::string_view> graph_operand_names();

// For tests: how many calls XLA has recorded into CUDA graphs.
int64_t count_captured_calls();

// For tests: how many scatters have run, or been checked, with this scatter::Strategy.
int64_t count_scatters(int strategy);

}  // namespace gpuops
