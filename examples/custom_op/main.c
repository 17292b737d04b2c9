/* Runs a model that holds a custom operator. median.c says how to build it. */
#include <stdio.h>

#include "despike.h"

int main(void) {
  const float signal[DESPIKE_INPUT0_COUNT] = {-1, -2, 90, -3, 4, 5, -70, 6};
  float cleaned[DESPIKE_OUTPUT0_COUNT];

  kiln_instance* model = NULL;
  kiln_status status = despike_create(NULL, &model);
  if (status == KILN_OK) status = despike_run(model, signal, cleaned);
  despike_destroy(model);
  if (status != KILN_OK) {
    fprintf(stderr, "%s\n", despike_status_text(status));
    return 1;
  }
  for (int i = 0; i < DESPIKE_OUTPUT0_COUNT; ++i)
    printf("%g%c", cleaned[i], i + 1 < DESPIKE_OUTPUT0_COUNT ? ' ' : '\n');
  return 0;
}
