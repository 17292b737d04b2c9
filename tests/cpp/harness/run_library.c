/* run_library LIBRARY INPUTS OUTPUTS THREADS SETS
 *
 * Runs a compiled library on each set of arrays in the file INPUTS, and writes its outputs to OUTPUTS. An array is its
 * size in bytes and its extents, as int64, and then its elements. Every buffer
 * touches an unmapped page, first at its end and then at its start, so a stray access is a crash. Scratch, state and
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

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
/* The blocks that the library allocates, for tensors with run-time extents, end at an unmapped page too. */
int posix_memalign(void** block, size_t alignment, size_t size) {
  *block = guarded((size + alignment - 1) / alignment * alignment, 1);
  return 0;
}

/* The process is short, and the C library cannot free those blocks. */
void free(void* block) { (void)block; }
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

enum { kMaxRank = 16 };

static kiln_buffer* new_buffers(int count) {
  kiln_buffer* buffers = calloc((size_t)count + 1, sizeof *buffers + kMaxRank * sizeof(int64_t));
  require(buffers != NULL, "out of memory");
  for (int i = 0; i < count; ++i) buffers[i].shape = (int64_t*)(buffers + count) + (size_t)i * kMaxRank;
  return buffers;
}

static void read_array(FILE* file, const kiln_port* port, kiln_buffer* buffer, int at_end) {
  const size_t rank = (size_t)port->rank;
  require(fread(&buffer->byte_size, sizeof(int64_t), 1, file) == 1 &&
              fread(buffer->shape, sizeof(int64_t), rank, file) == rank,
          "the inputs are too short");
  const size_t size = (size_t)buffer->byte_size;
  buffer->data = guarded(size, at_end);
  require(fread(buffer->data, 1, size, file) == size, "the inputs are too short");
}

static int64_t size_of(const kiln_port* port, const int64_t* shape) {
  static const int64_t kElementSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  int64_t size = kElementSizes[port->dtype];
  for (int axis = 0; axis < port->rank; ++axis) size *= shape[axis];
  return size;
}

static kiln_instance* create(const kiln_model* model, int threads, int at_end) {
  kiln_options options = KILN_OPTIONS_INIT;
  options.threads = threads;
  options.scratch = guarded((size_t)(model->scratch_size + threads * model->thread_scratch_size), at_end);
  options.state = guarded((size_t)model->state_size, at_end);
  kiln_instance* instance = NULL;
  const kiln_status status = model->create(model, &options, &instance);
  require(status == KILN_OK, model->status_text(model, status));
  return instance;
}

/* The first run leaves outputs with run-time extents to the instance, and the second gives them exactly enough room. */
static kiln_buffer* run(const kiln_model* model, kiln_instance* instance, FILE* file, const kiln_buffer* first) {
  const kiln_entry* entry = &model->entries[0];
  const int at_end = first == NULL;
  kiln_buffer* inputs = new_buffers(entry->input_count);
  kiln_buffer* outputs = new_buffers(entry->output_count);
  for (int i = 0; i < entry->input_count; ++i) read_array(file, &entry->inputs[i], &inputs[i], at_end);
  for (int i = 0; i < entry->output_count; ++i) {
    const int64_t size = entry->outputs[i].byte_size;
    outputs[i].byte_size = first != NULL ? first[i].byte_size : size < 0 ? 0 : size;
    if (first != NULL || size >= 0) outputs[i].data = guarded((size_t)outputs[i].byte_size, at_end || size < 0);
  }
  const kiln_status status = model->run(instance, 0, inputs, outputs);
  require(status == KILN_OK, model->status_text(model, status));
  for (int i = 0; i < entry->output_count; ++i) {
    outputs[i].byte_size = size_of(&entry->outputs[i], outputs[i].shape);
    if (outputs[i].data == NULL) outputs[i].data = (void*)model->output(instance, i);
  }
  free(inputs);
  return outputs;
}

int main(int argc, char** argv) {
  require(argc == 6, "usage: run_library LIBRARY INPUTS OUTPUTS THREADS SETS");
  void* handle = NULL;
  const kiln_model* model = kiln_open_model(argv[1], &handle);
  require(model != NULL, "cannot open the library");
  kiln_instance* instances[] = {create(model, 1, 1), create(model, (int)strtol(argv[4], NULL, 10), 0)};
  FILE* inputs[] = {fopen(argv[2], "rb"), fopen(argv[2], "rb")};
  FILE* file = fopen(argv[3], "wb");
  require(inputs[0] != NULL && inputs[1] != NULL && file != NULL, "cannot open the files");
  for (long sets = strtol(argv[5], NULL, 10); sets > 0; --sets) {
    kiln_buffer* first = run(model, instances[0], inputs[0], NULL);
    kiln_buffer* second = run(model, instances[1], inputs[1], first);
    for (int i = 0; i < model->entries[0].output_count; ++i) {
      const size_t size = (size_t)first[i].byte_size;
      const size_t rank = (size_t)model->entries[0].outputs[i].rank;
      require(size == 0 || memcmp(first[i].data, second[i].data, size) == 0, "the two runs differ");
      require(fwrite(&first[i].byte_size, sizeof(int64_t), 1, file) == 1 &&
                  fwrite(first[i].shape, sizeof(int64_t), rank, file) == rank &&
                  (size == 0 || fwrite(first[i].data, 1, size, file) == size),
              "cannot write the outputs");
    }
    free(first);
    free(second);
  }
  for (int i = 0; i < 2; ++i) {
    model->destroy(instances[i]);
    fclose(inputs[i]);
  }
  return fclose(file);
}
