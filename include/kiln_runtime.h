/* Loads and runs any library that Tensorkiln compiled. Plain C99, and header-only: link with -ldl at most.
 *
 * A library's own header is simpler when the model is known at build time. See docs/c.md. */
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef KILN_COMMON_TYPES
#define KILN_COMMON_TYPES

/* 0 is success. The low byte is one of the codes below, and the rest is detail for status_text. */
typedef int32_t kiln_status;
#define KILN_STATUS_CODE(status) ((status) & 0xff)
enum {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1,
  KILN_OUT_OF_MEMORY = 2,
  KILN_UNSUPPORTED_CPU = 3,
  KILN_NO_THREADS = 4,
  KILN_BAD_INDEX = 5,
  KILN_BAD_SHAPE = 6,
  KILN_ASSERTION_FAILED = 8, /* One of the model's own. */
  KILN_BACKEND_FAILED = 9,   /* What a part of the model was offloaded to is absent, or refuses it. */
  KILN_STOPPED = 10          /* By the options' should_stop. */
};

/* Of scratch and state that the caller owns. Inputs and outputs need only their element's alignment. */
#define KILN_ALIGNMENT 64

#define KILN_MAX_THREADS 1024

/* Has create touch every page of weights and scratch, so that the first run takes no page fault. */
#define KILN_TOUCH_PAGES 1u

/* Calls task(argument, i) once for each i below count, on any threads, and returns when all have ended. */
typedef void (*kiln_parallel_for)(void* context, void (*task)(void* argument, int32_t index), void* argument,
                                  int32_t count);

/* Called after each kernel of a run, with its number and the addresses of its operands, output first. */
typedef void (*kiln_observer)(void* context, int32_t launch, void* const* operands);

/* Called on the caller's thread before each turn of a model's loop. A result other than 0 ends the run. */
typedef int32_t (*kiln_stop_check)(void* context);

/* Start from KILN_OPTIONS_INIT, and set what you need. */
typedef struct kiln_options {
  uint32_t struct_size;
  uint32_t flags;
  int32_t threads;                /* The caller's thread included. */
  void* scratch;                  /* NULL to allocate. Instances that never run at the same time may share one block. */
  void* state;                    /* NULL to allocate. */
  kiln_parallel_for parallel_for; /* Lends the caller's threads: the instance then starts none. */
  void* parallel_context;
  kiln_observer observer;
  void* observer_context;
  kiln_stop_check should_stop;
  void* stop_context;
} kiln_options;
#define KILN_OPTIONS_INIT {sizeof(kiln_options), 0, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL}

/* One use of a model, with its scratch, state and threads. It runs one call at a time. */
typedef struct kiln_instance kiln_instance;
typedef struct kiln_model kiln_model;

#endif /* KILN_COMMON_TYPES */

/* Later versions only add to the end of kiln_model and kiln_options. */
#define KILN_ABI_VERSION 1

#ifndef KILN_OPERATOR_TYPES
#define KILN_OPERATOR_TYPES

typedef enum kiln_dtype {
  KILN_BOOL,
  KILN_INT8,
  KILN_UINT8,
  KILN_INT16,
  KILN_UINT16,
  KILN_INT32,
  KILN_UINT32,
  KILN_INT64,
  KILN_UINT64,
  KILN_FLOAT16,
  KILN_BFLOAT16,
  KILN_FLOAT32,
  KILN_FLOAT64
} kiln_dtype;

/* An input or output: a dense row-major array. */
typedef struct kiln_port {
  const char* name;
  const char* alias; /* A second name, such as a signature's key, or "". */
  int32_t dtype;     /* A kiln_dtype. */
  int32_t rank;
  const int64_t* shape; /* -1 for an extent that is known only at run time. */
  int64_t byte_size;    /* -1 if an extent is. */
  double scale;         /* real = scale * (stored - zero_point); 0 if not quantised. */
  int64_t zero_point;
} kiln_port;

/* One use of a custom operator in a model. Its ports have no names. */
typedef struct kiln_custom_node {
  const kiln_port* inputs;
  const kiln_port* outputs;
  int32_t input_count;
  int32_t output_count;
  const void* options; /* The node's bytes from the model, aligned for any type. */
  int64_t options_size;
} kiln_custom_node;

/* Computes a custom operator: reads the inputs, fills every output and returns 0. Any other value ends the run with
 * the status code KILN_CUSTOM_FAILED. Different instances may call it at the same time. */
typedef int kiln_custom_function(const kiln_custom_node* node, const void* const* inputs, void* const* outputs);
enum { KILN_CUSTOM_FAILED = 7 };

#endif /* KILN_OPERATOR_TYPES */

typedef struct kiln_entry {
  const char* name;
  const kiln_port* inputs;
  const kiln_port* outputs;
  int32_t input_count;
  int32_t output_count;
} kiln_entry;

#ifndef KILN_BUFFER_TYPE
#define KILN_BUFFER_TYPE
/* The memory of one input or output for one run. An output must not overlap any other buffer.
 *
 * Where a port has run-time extents, an input must come with its shape. An output that outgrows byte_size ends the run
 * with KILN_BAD_SHAPE; or its data may be NULL, and the instance then keeps it: see kiln_model's output. */
typedef struct kiln_buffer {
  void* data;
  int64_t byte_size;
  int64_t* shape; /* The port's rank of extents: read for an input, written for an output. May be NULL if static. */
} kiln_buffer;
#endif /* KILN_BUFFER_TYPE */

struct kiln_model {
  uint32_t abi_version;
  int32_t entry_count;
  const kiln_entry* entries;
  int64_t weights_size;
  int64_t state_size;
  int64_t scratch_size; /* Scratch takes scratch_size + threads * thread_scratch_size bytes. */
  int64_t thread_scratch_size;
  const char* summary; /* JSON, as `kiln inspect --json` prints it. */

  kiln_status (*create)(const kiln_model* model, const kiln_options* options, kiln_instance** instance);
  kiln_status (*run)(kiln_instance* instance, int32_t entry, const kiln_buffer* inputs, const kiln_buffer* outputs);
  kiln_status (*reset)(kiln_instance* instance);
  void (*destroy)(kiln_instance* instance);
  const char* (*status_text)(const kiln_model* model, kiln_status status);

  const void* program; /* Private to the library. */

  /* The elements of an output of the last run, valid until the next if the instance keeps them. Only a model that has a
   * port with run-time extents is sure to have this field. */
  const void* (*output)(const kiln_instance* instance, int32_t index);

  /* Which of the library's targets an instance runs. Only a model whose summary has "variants" is sure to have this. */
  int32_t (*variant)(const kiln_instance* instance);

  /* Gives the name of the GPU that an instance runs on, or "cpu", valid as long as the instance. If it fell back to the
   * CPU, the status says why. Only a model whose summary has "uses_device" is sure to have this. */
  kiln_status (*device)(const kiln_instance* instance, const char** name);
};

/* The kiln_model that every compiled shared library exports. */
#define KILN_MODEL_SYMBOL "kiln_model_descriptor"

#if __STDC_HOSTED__
#include <dlfcn.h>

/* Opens a compiled library. The model is valid until dlclose(*handle). On failure it returns NULL, and
 * dlerror() says why. */
static inline const kiln_model* kiln_open_model(const char* path, void** handle) {
  *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return *handle ? (const kiln_model*)dlsym(*handle, KILN_MODEL_SYMBOL) : NULL;
}
#endif

#ifdef __cplusplus
}
#endif

#endif /* KILN_RUNTIME_H */
