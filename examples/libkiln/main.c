/* Checks, compiles and runs a model from C, with the compiler as a library. The inputs are zeros.
 *
 *   cc -std=c99 examples/libkiln/main.c $(pkg-config --cflags --libs tensorkiln) \
 *      -Wl,-rpath,$(pkg-config --variable=libdir tensorkiln) -o try_model
 *   ./try_model examples/digits/digits.tflite '{"opt_level": 2}'
 */
#include <kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void fail(const char* why) {
  fprintf(stderr, "%s\n", why);
  fflush(NULL);
  _Exit(2);
}

static void require(kiln_result result) {
  if (result != KILN_DONE) fail(kiln_last_error());
}

static kiln_buffer* allocate_buffers(const kiln_port* ports, int32_t count) {
  kiln_buffer* buffers = calloc((size_t)count + 1, sizeof *buffers);
  if (buffers == NULL) fail("out of memory");
  for (int32_t i = 0; i < count; ++i) {
    if (ports[i].byte_size < 0) fail("the model has run-time shapes; fix them with the option \"shapes\"");
    buffers[i].byte_size = ports[i].byte_size;
    buffers[i].data = calloc((size_t)ports[i].byte_size + 1, 1);
    if (buffers[i].data == NULL) fail("out of memory");
  }
  return buffers;
}

static void free_buffers(kiln_buffer* buffers, int32_t count) {
  for (int32_t i = 0; i < count; ++i) free(buffers[i].data);
  free(buffers);
}

static void print_output(const kiln_port* port, const kiln_buffer* buffer) {
  printf("%s, %lld bytes:", port->name, (long long)buffer->byte_size);
  if (port->dtype == KILN_FLOAT32) {
    const size_t count = (size_t)buffer->byte_size / sizeof(float);
    for (size_t i = 0; i < count && i < 10; ++i) printf(" %.6f", ((const float*)buffer->data)[i]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) fail("usage: try_model MODEL [OPTIONS_AS_JSON]");
  const kiln_source model = {argv[1], NULL, 0};
  const char* options = argc == 3 ? argv[2] : NULL;

  /* The report is JSON, and its first "compiles" is the whole model's. A real program would parse it. */
  const char* report = NULL;
  require(kiln_check(&model, options, &report));
  const char* verdict = strstr(report, "\"compiles\":");
  if (verdict == NULL || *strpbrk(verdict, "tf") != 't') {
    puts(report);
    return 1;
  }
  printf("Tensorkiln %s compiles %s\n", kiln_version(), argv[1]);

  kiln_library* library = NULL;
  kiln_session* session = NULL;
  require(kiln_compile(&model, options, &library));
  require(kiln_session_create(library, 1, &session));
  kiln_library_free(library);

  const kiln_entry* entry = &kiln_session_model(session)->entries[0];
  kiln_buffer* inputs = allocate_buffers(entry->inputs, entry->input_count);
  kiln_buffer* outputs = allocate_buffers(entry->outputs, entry->output_count);
  require(kiln_session_run(session, inputs, outputs));
  for (int32_t i = 0; i < entry->output_count; ++i) print_output(&entry->outputs[i], &outputs[i]);

  free_buffers(inputs, entry->input_count);
  free_buffers(outputs, entry->output_count);
  kiln_session_free(session);
  return EXIT_SUCCESS;
}
