/* A custom operator: the running median of a float vector, over a window whose width is the node's one option byte.
 *
 *   python examples/custom_op/make_model.py despike.tflite
 *   cc -c -fPIC -Iinclude examples/custom_op/median.c
 *   kiln compile despike.tflite --custom-op RunningMedian=median.o:running_median
 *   cc -std=c99 -I. examples/custom_op/main.c despike.so -Wl,-rpath,'$ORIGIN' -o despike
 *   ./despike
 */
#include <kiln_runtime.h>

enum { kWidest = 255 };

kiln_custom_function running_median;

static int is_float_vector(const kiln_port* port) { return port->dtype == KILN_FLOAT32 && port->rank == 1; }

/* The first and last values repeat beyond the ends. */
static float median_around(const float* values, int64_t length, int64_t centre, int width) {
  float sorted[kWidest];
  for (int count = 0; count < width; ++count) {
    const int64_t at = centre - width / 2 + count;
    const float value = values[at < 0 ? 0 : at < length ? at : length - 1];
    int place = count;
    for (; place > 0 && sorted[place - 1] > value; --place) sorted[place] = sorted[place - 1];
    sorted[place] = value;
  }
  return sorted[width / 2];
}

int running_median(const kiln_custom_node* node, const void* const* inputs, void* const* outputs) {
  /* The model decides what the node looks like, so the function checks before it touches memory. */
  if (node->input_count != 1 || node->output_count != 1 || node->options_size != 1) return 1;
  if (!is_float_vector(&node->inputs[0]) || !is_float_vector(&node->outputs[0])) return 1;
  const int64_t length = node->inputs[0].shape[0];
  const int width = *(const uint8_t*)node->options;
  if (node->outputs[0].shape[0] != length || width % 2 == 0) return 1;

  float* medians = outputs[0];
  for (int64_t i = 0; i < length; ++i) medians[i] = median_around(inputs[0], length, i, width);
  return 0;
}
