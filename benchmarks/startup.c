/* Opens a compiled library, runs it once on zeros, and prints what that cost as JSON. */
#define _POSIX_C_SOURCE 200809L /* NOLINT: the C library asks for this name. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "kiln_runtime.h"

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static long peak_bytes(void) {
  char line[256];
  long kibibytes = 0;
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) {
    if (strncmp(line, "VmHWM:", 6) == 0) kibibytes = strtol(line + 6, NULL, 10);
  }
  fclose(status);
  return 1024 * kibibytes;
}

static kiln_buffer buffer_for(const kiln_port* port) {
  const kiln_buffer buffer = {calloc(port->byte_size, 1), port->byte_size, NULL};
  return buffer;
}

/* The arguments are the library, which has one input and one output, and a number of threads. */
int main(int count, char** arguments) {
  void* handle = NULL;
  kiln_instance* instance = NULL;
  kiln_options options = KILN_OPTIONS_INIT;
  if (count != 3) return 2;
  options.threads = (int32_t)strtol(arguments[2], NULL, 10);

  const double start = seconds(CLOCK_MONOTONIC);
  const kiln_model* model = kiln_open_model(arguments[1], &handle);
  if (!model || model->create(model, &options, &instance) != KILN_OK) return 1;
  const double loaded = seconds(CLOCK_MONOTONIC);
  const kiln_buffer input = buffer_for(model->entries[0].inputs);
  const kiln_buffer output = buffer_for(model->entries[0].outputs);
  if (model->run(instance, 0, &input, &output) != KILN_OK) return 1;
  const double answered = seconds(CLOCK_MONOTONIC);

  const struct timespec pause = {0, 200000000};
  nanosleep(&pause, NULL);
  const double busy = seconds(CLOCK_PROCESS_CPUTIME_ID);
  nanosleep(&pause, NULL);
  const double idle_share = (seconds(CLOCK_PROCESS_CPUTIME_ID) - busy) / 0.2;
  const long needed =
      model->scratch_size + options.threads * model->thread_scratch_size + input.byte_size + output.byte_size;
  printf("{\"load\": %g, \"first\": %g, \"idle\": %g, \"peak\": %ld, \"needed\": %ld}\n", loaded - start,
         answered - start, idle_share, peak_bytes(), needed);
  model->destroy(instance);
  return 0;
}
