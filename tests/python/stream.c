/* Streams frames through a stateful model. Two calls of getppid mark the stream's ends for strace. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): asks for POSIX. */
#include <stdio.h>
#include <unistd.h>

#include "model.h"

enum { kFrames = 1000 };

int main(void) {
  kiln_options options = KILN_OPTIONS_INIT;
  kiln_instance* instance = NULL;
  float frame[MODEL_INPUT0_COUNT];
  float result[MODEL_OUTPUT0_COUNT];
  kiln_status status = model_create(&options, &instance);
  if (status != KILN_OK) return 1;

  getppid();
  for (int number = 0; number < kFrames && status == KILN_OK; ++number) {
    for (int i = 0; i < MODEL_INPUT0_COUNT; ++i) frame[i] = (float)((number + i) % 7);
    status = model_run(instance, frame, result);
  }
  getppid();

  model_destroy(instance);
  if (status != KILN_OK) return 1;
  for (int i = 0; i < MODEL_OUTPUT0_COUNT; ++i) printf("%.9g\n", result[i]);
  return 0;
}
