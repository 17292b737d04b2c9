// The operators that are too irregular for the generators, as KernelFunctions named kiln_routine_OP_TYPE. This file
// is built to bitcode like the executor, but a library takes only the functions that it launches.
// src/plan/routines.cpp lays out their operands, which are dense, and their extents.
#include "accumulate.h"
#include "fft.h"
#include "program.h"
#include "shim.h"
#include "suppress_boxes.h"
#include "top_k.h"

namespace kiln::runtime {

#define KILN_ROUTINE(name, run_task)                                                                                  \
  extern "C" int32_t kiln_routine_##name(void* const* operands, const int64_t* extents, void* scratch, int64_t begin, \
                                         int64_t end) {                                                               \
    int32_t failed = 0;                                                                                               \
    for (int64_t task = begin; task < end; ++task) failed |= (run_task)(operands, extents, scratch, task);            \
    return failed;                                                                                                    \
  }

// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot stand in them.
#define KILN_ROUTINE_FOR_NUMBERS(op)      \
  KILN_ROUTINE(op##_int8, op<int8_t>)     \
  KILN_ROUTINE(op##_uint8, op<uint8_t>)   \
  KILN_ROUTINE(op##_int16, op<int16_t>)   \
  KILN_ROUTINE(op##_uint16, op<uint16_t>) \
  KILN_ROUTINE(op##_int32, op<int32_t>)   \
  KILN_ROUTINE(op##_uint32, op<uint32_t>) \
  KILN_ROUTINE(op##_int64, op<int64_t>)   \
  KILN_ROUTINE(op##_uint64, op<uint64_t>) \
  KILN_ROUTINE(op##_float32, op<float>)   \
  KILN_ROUTINE(op##_float64, op<double>)
// NOLINTEND(bugprone-macro-parentheses)

KILN_ROUTINE_FOR_NUMBERS(cumulative_sum)
KILN_ROUTINE_FOR_NUMBERS(top_k)
KILN_ROUTINE_FOR_NUMBERS(scatter)
KILN_ROUTINE(scatter_bool, scatter<uint8_t>)
KILN_ROUTINE(fft_float32, fft<float>)
KILN_ROUTINE(fft_float64, fft<double>)
KILN_ROUTINE(suppress_boxes_float32, suppress_boxes)

/// Operands: booleans. Extents: their number.
extern "C" int32_t kiln_routine_require_bool(void* const* operands, const int64_t* extents, void* /*scratch*/,
                                             int64_t /*begin*/, int64_t /*end*/) {
  for (int64_t i = 0; i < extents[0]; ++i) {
    if (static_cast<const uint8_t*>(operands[0])[i] == 0) return 1;
  }
  return 0;
}

/// Operands: the outputs, then the inputs. In place of extents there is a UserCall.
extern "C" int32_t kiln_routine_custom(void* const* operands, const int64_t* extents, void* /*scratch*/,
                                       int64_t /*begin*/, int64_t /*end*/) {
  const auto& call = *reinterpret_cast<const UserCall*>(extents);
  return call.function(&call.node, operands + call.node.output_count, operands);
}

extern "C" kiln_status kiln_routine_open_shim(const Backend* backend, BackendFunctions* functions) {
  return open_shim(*backend, *functions);
}

}  // namespace kiln::runtime
