/* run_library LIBRARY INPUTS OUTPUTS THREADS
 *
 * Runs a compiled library on the raw arrays in the file INPUTS, and writes its outputs to OUTPUTS. Every buffer
 * touches an unmapped page, first at its end and then at its start, so a stray access is a crash. Scratch and
 * outputs start as garbage. The second run uses THREADS threads, and must give the same bits as the first. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): asks for MAP_ANONYMOUS. */
#include <kiln_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void require(int condition, const char* message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  _exit(1);
}

static void* guarded(size_t size, int at_end) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  const size_t room = (size + page - 1) / page * page;
  char* block = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(block != MAP_FAILED, "out of memory");
  require(room == 0 || mprotect(block + page, room, PROT_READ | PROT_WRITE) == 0, "out of memory");
  memset(block + page, at_end ? 0xff : 0x7b, room);
  return block + page + (at_end ? room - size : 0);
}

static kiln_buffer* buffers_for(const kiln_port* ports, int count, int at_end) {
  kiln_buffer* buffers = calloc((size_t)count + 1, sizeof *buffers);
  for (int i = 0; i < count; ++i) {
    buffers[i].byte_size = ports[i].byte_size;
    buffers[i].data = guarded((size_t)ports[i].byte_size, at_end);
  }
  return buffers;
}

static kiln_buffer* run(const kiln_model* model, const char* path, int threads, int at_end) {
  const kiln_entry* entry = &model->entries[0];
  kiln_buffer* inputs = buffers_for(entry->inputs, entry->input_count, at_end);
  kiln_buffer* outputs = buffers_for(entry->outputs, entry->output_count, at_end);
  FILE* file = fopen(path, "rb");
  require(file != NULL, "cannot open the inputs");
  for (int i = 0; i < entry->input_count; ++i) {
    const size_t size = (size_t)inputs[i].byte_size;
    require(fread(inputs[i].data, 1, size, file) == size, "the inputs are too short");
  }
  fclose(file);

  kiln_options options = KILN_OPTIONS_INIT;
  options.threads = threads;
  options.scratch = guarded((size_t)(model->scratch_size + threads * model->thread_scratch_size), at_end);
  kiln_instance* instance = NULL;
  kiln_status status = model->create(model, &options, &instance);
  if (status == KILN_OK) status = model->run(instance, 0, inputs, outputs);
  require(status == KILN_OK, model->status_text(model, status));
  model->destroy(instance);
  free(inputs);
  return outputs;
}

int main(int argc, char** argv) {
  require(argc == 5, "usage: run_library LIBRARY INPUTS OUTPUTS THREADS");
  void* handle = NULL;
  const kiln_model* model = kiln_open_model(argv[1], &handle);
  require(model != NULL, "cannot open the library");
  kiln_buffer* first = run(model, argv[2], 1, 1);
  kiln_buffer* second = run(model, argv[2], (int)strtol(argv[4], NULL, 10), 0);

  FILE* file = fopen(argv[3], "wb");
  require(file != NULL, "cannot create the outputs");
  for (int i = 0; i < model->entries[0].output_count; ++i) {
    const size_t size = (size_t)first[i].byte_size;
    require(memcmp(first[i].data, second[i].data, size) == 0, "the two runs differ");
    require(fwrite(first[i].data, 1, size, file) == size, "cannot write the outputs");
  }
  free(first);
  free(second);
  return fclose(file);
}
