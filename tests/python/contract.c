/* Checks what docs/c.md promises of a compiled library. Prints "ok", or why the library will not start. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): asks for syscall. */
#include <kiln_runtime.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "model.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))

static float input[MODEL_INPUT0_COUNT];
static float expected[MODEL_OUTPUT0_COUNT];
static float output[MODEL_OUTPUT0_COUNT];

static int gives_expected(void) {
  int same = 1;
  for (int i = 0; i < MODEL_OUTPUT0_COUNT; ++i) same = same && output[i] == expected[i];
  memset(output, 0, sizeof output);
  return same;
}

static void run_with(const kiln_options* options) {
  kiln_instance* instance = NULL;
  CHECK(model_create(options, &instance) == KILN_OK);
  CHECK(model_run(instance, input, output) == KILN_OK && gives_expected());
  model_destroy(instance);
}

static void backwards_for(void* calls, void (*task)(void*, int32_t), void* argument, int32_t count) {
  ++*(int*)calls;
  while (count-- > 0) task(argument, count);
}

static void count_launch(void* launches, int32_t launch, void* const* operands) {
  CHECK(launch == (*(int*)launches)++ && operands[0] != NULL);
}

static void check_options(void) {
  kiln_options options = KILN_OPTIONS_INIT;
  kiln_instance* instance = NULL;
  int calls = 0;
  int launches = 0;
  options.threads = 3;
  options.flags = KILN_TOUCH_PAGES;
  run_with(&options);

  CHECK(posix_memalign(&options.scratch, KILN_ALIGNMENT, MODEL_SCRATCH_BYTES(3)) == 0);
  options.parallel_for = backwards_for;
  options.parallel_context = &calls;
  options.observer = count_launch;
  options.observer_context = &launches;
  run_with(&options);
  CHECK(calls == 2 && launches == 2);

  /* A program from before the later fields existed. */
  options.struct_size = offsetof(kiln_options, parallel_for);
  run_with(&options);
  CHECK(calls == 2);

  options.scratch = (char*)options.scratch + 4;
  CHECK(model_create(&options, &instance) == KILN_INVALID_ARGUMENT && instance == NULL);
}

static void check_descriptor(void) {
  void* handle = NULL;
  const kiln_model* model = kiln_open_model("./model.so", &handle);
  kiln_instance* instance = NULL;
  int64_t input_shape[4] = {1, 32, 32, 16};
  int64_t output_shape[4] = {0};
  kiln_buffer in = {input, sizeof input, input_shape};
  kiln_buffer out = {output, sizeof output, output_shape};

  CHECK(model == model_model() && model->abi_version == KILN_ABI_VERSION && model->entry_count == 1);
  CHECK(model->weights_size == MODEL_WEIGHTS_BYTES && model->state_size == MODEL_STATE_BYTES);
  CHECK(strcmp(model->entries[0].inputs[0].name, MODEL_INPUT0_NAME) == 0);
  CHECK(model->entries[0].outputs[0].dtype == KILN_FLOAT32 && model->entries[0].outputs[0].byte_size == sizeof output);
  CHECK(model->create(model, NULL, &instance) == KILN_OK);
  CHECK(model->run(instance, 0, &in, &out) == KILN_OK && gives_expected() && output_shape[3] == 16);
  CHECK(model->run(instance, 1, &in, &out) == KILN_INVALID_ARGUMENT);
  input_shape[1] = 31;
  CHECK(model->run(instance, 0, &in, &out) == KILN_BAD_SHAPE);
  model->destroy(instance);
}

int main(int argc, char** argv) {
  const int emulated = argc > 1 && strcmp(argv[1], "emulated") == 0;
  kiln_instance* instance = NULL;
  const kiln_status status = model_create(NULL, &instance);
  if (status != KILN_OK) {
    CHECK(KILN_STATUS_CODE(status) == KILN_UNSUPPORTED_CPU);
    return puts(model_status_text(status)) < 0;
  }
  for (int i = 0; i < MODEL_INPUT0_COUNT; ++i) input[i] = (float)(i % 7);
  CHECK(model_run(instance, input, expected) == KILN_OK && expected[100] != 0);
  CHECK(model_run(instance, NULL, output) == KILN_INVALID_ARGUMENT);
  check_options();
  check_descriptor();

  /* From here on, any system call but write and exit kills the program. Some sandboxes refuse the request. */
  const size_t allocated = mallinfo2().uordblks;
  if (!emulated) (void)prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
  CHECK(model_reset(instance) == KILN_OK && model_run(instance, input, output) == KILN_OK && gives_expected());
  CHECK(mallinfo2().uordblks == allocated && write(1, "ok\n", 3) == 3);
  return (int)syscall(SYS_exit, 0);
}
