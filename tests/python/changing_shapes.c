/* Runs a model of one float32[n] input and one float32[k] output at many lengths, and prints how often memory was
 * allocated in each round of them. It is linked with --wrap=posix_memalign, the library's only way to allocate. */
#include <kiln_runtime.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { kLongest = 512, kRounds = 20 };

static int allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses these names. */
int __real_posix_memalign(void** block, size_t alignment, size_t size);

int __wrap_posix_memalign(void** block, size_t alignment, size_t size) {
  ++allocations;
  return __real_posix_memalign(block, alignment, size);
}
/* NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming) */

int main(void) {
  static float x[kLongest];
  static float y[kLongest];
  const kiln_model* model = model_model();
  kiln_instance* instance = NULL;
  if (model_create(NULL, &instance) != KILN_OK) return 1;
  for (int i = 0; i < kLongest; ++i) x[i] = i % 3 == 0 ? -1.0F : 1.0F;
  for (int round = 0; round < kRounds; ++round) {
    allocations = 0;
    for (int64_t length = 1; length <= kLongest; ++length) {
      int64_t kept = -1;
      const kiln_buffer input = {x, length * (int64_t)sizeof(float), &length};
      const kiln_buffer output = {y, sizeof y, &kept};
      if (model->run(instance, 0, &input, &output) != KILN_OK || kept != (length + 2) / 3) return 1;
    }
    printf("%d\n", allocations);
  }
  model_destroy(instance);
  return 0;
}
