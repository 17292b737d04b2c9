/* libkiln: compiling, checking and running models from C. A program that only runs a compiled library does not
 * need this; see kiln_runtime.h. All functions may be called from any thread. */
#ifndef KILN_H
#define KILN_H

#include "kiln_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_API __attribute__((visibility("default")))

typedef enum kiln_result {
  KILN_DONE = 0,
  KILN_FAILED = 1,
  KILN_REFUSED = 2 /* The model is sound, but uses something that is not supported. */
} kiln_result;

typedef struct kiln_library kiln_library;
typedef struct kiln_session kiln_session;

KILN_API const char* kiln_version(void);

/* Why this thread's last call failed. Valid until its next call. */
KILN_API const char* kiln_last_error(void);

/* During this thread's long calls, such as compiling, running a model's loops or waiting for a board, `check` is called
 * on it about ten times a second. Unless that returns 0, the call fails and leaves no file. NULL removes the check. */
typedef int32_t (*kiln_interrupt_check)(void* context);
KILN_API void kiln_set_interrupt_check(kiln_interrupt_check check, void* context);

/* A model's file or folder, or else its bytes, which are needed only during the call. */
typedef struct kiln_source {
  const char* path;
  const void* data;
  size_t size;
} kiln_source;

/* options is NULL or a JSON object with any of the keywords of Python's tensorkiln.compile. A further key, "name",
 * says what errors call the model. */
KILN_API kiln_result kiln_compile(const kiln_source* model, const char* options, kiln_library** library);

/* Gives options under which any machine compiles what this one would: the target "host" and the option "on" are
 * settled here. They are valid until this thread's next call. */
KILN_API kiln_result kiln_pin_options(const char* options, const char** pinned);

typedef struct kiln_tuning {
  double seconds;
  int32_t threads; /* 0 counts as 1. */
  /* The layers are dealt out among `shares` tuners, of which this is number `share`. 0 shares count as 1. */
  int32_t share;
  int32_t shares;
  int32_t input_count;
  const kiln_buffer* inputs; /* With their shapes; or NULL for noise. */
  /* NULL, or called after each round of candidates. Unless it returns 0, the tuning ends and fails. */
  int32_t (*progress)(void* context, double seconds, int32_t candidates, int32_t kept);
  void* context;
} kiln_tuning;

/* Adds to the file that the option "records" names, as `kiln tune` does. Unless report is NULL, it gets the JSON of
 * `kiln tune --json`, valid until this thread's next call. */
KILN_API kiln_result kiln_tune(const kiln_source* model, const char* options, const kiln_tuning* tuning,
                               const char** report);

/* Adds lines of tuning records from elsewhere to a file that others may be adding to. */
KILN_API kiln_result kiln_append_records(const char* path, const char* lines);

/* Gives the JSON of `kiln check --json`, valid until this thread's next call. Further options are "tosa_profile",
 * "tosa_extensions" and "tosa_level", which describe a device, and "html", a path to write the report's page to. */
KILN_API kiln_result kiln_check(const kiln_source* model, const char* options, const char** report);

/* Gives as JSON what a TFLite or ONNX file states, whether or not it compiles: TFLite's "subgraphs", with their tensors
 * and operators by index, and "signatures"; or ONNX's "inputs", "outputs", "initializers" and "metadata". Of the
 * options only "name" matters. The text is valid until this thread's next call. */
KILN_API kiln_result kiln_describe(const kiln_source* model, const char* options, const char** description);

/* Writes a .tosa flatbuffer or .mlir text, or refuses with every reason why the model is not TOSA. The options may
 * describe a device. Unless report is NULL, it gets the "tosa" object of kiln_check, valid as long as that is. */
KILN_API kiln_result kiln_export_tosa(const kiln_source* model, const char* options, const char* path,
                                      const char** report);

/* Gives MLIR to read, valid until this thread's next call. With the dialect "tfl" it is a TFLite model as stored. With
 * "tosa" it is any model after legalising, with stand-ins for what is not TOSA. */
KILN_API kiln_result kiln_list_mlir(const kiln_source* model, const char* options, const char* dialect,
                                    int32_t elide_large_constants, const char** text);

/* `layer` names the model's nodes that computed the tensor. Everything is valid only during the call. */
typedef void (*kiln_layer_visitor)(void* context, const char* layer, const kiln_port* tensor, const void* data);

/* Compiles a model and runs it once, on inputs that all come with their shapes. Visits the results of the layers that
 * `kiln verify` compares, in the order of the run, and then the outputs. */
KILN_API kiln_result kiln_trace(const kiln_source* model, const char* options, const kiln_buffer* inputs,
                                int32_t input_count, kiln_layer_visitor visit, void* context);

/* The JSON of `kiln inspect --json`, valid as long as the library. */
KILN_API const char* kiln_library_summary(const kiln_library* library);

/* JSON that says how the library came about: "kernels", "kernels_generated", "cached" and "notices". It is valid as
 * long as the library. */
KILN_API const char* kiln_library_report(const kiln_library* library);

/* Carry a library to another process of the same release. The bytes, which `write` gets piece by piece, are code and
 * are trusted as such. They are not for storing: save the library for that. */
typedef void (*kiln_writer)(void* context, const void* data, size_t size);
KILN_API kiln_result kiln_library_pack(const kiln_library* library, kiln_writer write, void* context);
KILN_API kiln_result kiln_library_unpack(const void* data, size_t size, kiln_library** library);

/* Writes a .so, .a or .o and its header. With a NULL prefix, the C names start with the file's name. */
KILN_API kiln_result kiln_library_save(const kiln_library* library, const char* path, const char* prefix);
KILN_API void kiln_library_free(kiln_library* library);

/* A session outlives its library. Several threads may run one session at once. */
KILN_API kiln_result kiln_session_create(kiln_library* library, int32_t threads, kiln_session** session);
KILN_API kiln_result kiln_session_open(const char* path, int32_t threads, kiln_session** session);
/* The same two in a place: "local", "qemu", "qemu:CPU" or "ssh://[USER@]HOST[:PORT]". Anywhere but "local", runs take
 * turns, and the functions of kiln_session_model's result are NULL. */
KILN_API kiln_result kiln_session_create_on(kiln_library* library, const char* place, int32_t threads,
                                            kiln_session** session);
KILN_API kiln_result kiln_session_open_on(const char* path, const char* place, int32_t threads, kiln_session** session);
KILN_API const kiln_model* kiln_session_model(const kiln_session* session);
/* The name of the GPU that the session runs on, or "cpu"; and why it fell back to the CPU, or "" if it did not. Both
 * are valid as long as the session. */
KILN_API const char* kiln_session_device(const kiln_session* session);
KILN_API const char* kiln_session_fallback_reason(const kiln_session* session);
KILN_API kiln_result kiln_session_run(kiln_session* session, const kiln_buffer* inputs, const kiln_buffer* outputs);
/* Gives the memory for an output whose shape the run has just written to its buffer. NULL fails the run, unless
 * byte_size is 0. It must not use the session. */
typedef void* (*kiln_allocator)(void* context, int32_t output, int64_t byte_size);

/* Runs any of the model's entries. An output with run-time extents may have NULL data: it is then copied to where
 * allocate says or, if that is NULL too, only its shape is reported. */
KILN_API kiln_result kiln_session_run_entry(kiln_session* session, int32_t entry, const kiln_buffer* inputs,
                                            const kiln_buffer* outputs, kiln_allocator allocate, void* context);
KILN_API kiln_result kiln_session_reset(kiln_session* session);
KILN_API void kiln_session_free(kiln_session* session);

/* The `kiln` command. Returns its exit status. */
KILN_API int kiln_main(int argc, char** argv);

#ifdef __cplusplus
}
#endif

#endif /* KILN_H */
