/* Links two compiled models into one C99 program, and has them share one block of scratch memory.
 *
 *   kiln compile examples/digits/digits.tflite -o digits.so
 *   kiln compile examples/two_models/thicken.kir -o thicken.so
 *   cc -std=c99 -I. examples/two_models/main.c digits.so thicken.so -Wl,-rpath,'$ORIGIN' -o two_models
 *   ./two_models
 */
#include <stdio.h>
#include <stdlib.h>

#include "digits.h"
#include "thicken.h"

#define LARGER(a, b) ((a) > (b) ? (a) : (b))

static const char kDrawing[] =
    "  ##### "
    "      # "
    "     #  "
    "   #### "
    "    #   "
    "    #   "
    "   #    "
    "   #    ";

static void check(kiln_status status, const char* (*status_text)(kiln_status)) {
  if (status == KILN_OK) return;
  fprintf(stderr, "%s\n", status_text(status));
  _Exit(EXIT_FAILURE);
}

static void classify(kiln_instance* digits, const char* title, const float* image) {
  float scores[DIGITS_OUTPUT0_COUNT];
  int best = 0;
  check(digits_run(digits, image, scores), digits_status_text);
  for (int i = 1; i < DIGITS_OUTPUT0_COUNT; ++i) {
    if (scores[i] > scores[best]) best = i;
  }
  printf("%s: %d (%.2f)\n", title, best, scores[best]);
}

int main(void) {
  static char scratch[LARGER(DIGITS_SCRATCH_BYTES(1), THICKEN_SCRATCH_BYTES(1)) + KILN_ALIGNMENT];
  kiln_options options = KILN_OPTIONS_INIT;
  options.scratch = scratch + KILN_ALIGNMENT - (uintptr_t)scratch % KILN_ALIGNMENT;

  kiln_instance* digits = NULL;
  kiln_instance* thicken = NULL;
  check(digits_create(&options, &digits), digits_status_text);
  check(thicken_create(&options, &thicken), thicken_status_text);

  float image[THICKEN_INPUT0_COUNT];
  float thickened[THICKEN_OUTPUT0_COUNT];
  for (int i = 0; i < THICKEN_INPUT0_COUNT; ++i) image[i] = kDrawing[i] == '#' ? 1.0F : 0.0F;
  check(thicken_run(thicken, image, thickened), thicken_status_text);
  classify(digits, "as drawn", image);
  classify(digits, "thickened", thickened);

  thicken_destroy(thicken);
  digits_destroy(digits);
  return EXIT_SUCCESS;
}
