"""Libraries with run-time shapes as a C programmer meets them."""

from pathlib import Path

import pytest

from harness import ROOT, kiln
from onnx_builder import counting_loop
from test_c_interface import STRICT_C99, output_of

# As many running sums as the input has negative elements.
MODEL = """kiln_ir 1
{bounds}
function "main" input {{name="x"}} output {{name="y"}}
graph (%x: float32[n]) {{
  %zero = constant() {{value=float32[1] [0]}}
  %negative = less(%x, %zero)
  %ones = cast(%negative) {{to=int64}}
  %count = reduce_sum(%ones) {{axes=[0]}}
  bind_extents(%count) {{symbols=[k], limits=[n]}}
  %sums = cumulative_sum(%x) {{axis=0}}
  %y = slice(%sums) {{starts=[0], sizes=[k], steps=[1]}}
  return (%y)
}}
"""


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(source, bounded):
    Path("model.kir").write_text(MODEL.format(bounds='dim {name="n", low=1, high=512}' if bounded else ""))
    kiln("compile", "model.kir", "-o", "model.a")
    wrap = ["-Wl,--wrap=posix_memalign"] if source.name == "changing_shapes.c" else []
    output_of(*STRICT_C99, f"-I{ROOT / 'include'}", source, "model.a", *wrap)


@pytest.mark.parametrize("bounded", [False, True])
def test_ten_thousand_runs_allocate_only_while_sizes_are_new(bounded):
    build(Path(__file__).with_name("changing_shapes.c"), bounded)
    first, *later = map(int, output_of("./a.out").split())
    assert first == 0 if bounded else 0 < first < 20
    assert later == [0] * 19


def test_the_header_takes_and_reports_shapes():
    Path("main.c").write_text("""
        #include <stdio.h>
        #include "model.h"

        int main(void) {
          float x[MODEL_INPUT0_MAX_BYTES / sizeof(float)] = {-1, 5, -2, -3}, y[2];
          int64_t length[MODEL_INPUT0_RANK] = {4}, kept[MODEL_OUTPUT0_RANK];
          kiln_buffer input = {x, sizeof x, length}, small = {y, sizeof y, kept}, open = {NULL, 0, kept};
          kiln_instance* model;
          model_create(NULL, &model);
          puts(model_status_text(model_run(model, &input, &small)));
          puts(model_status_text(model_run(model, &input, &open)));
          printf("%d %g\\n", (int)kept[0], ((const float*)model_output(model, 0))[2]);
          length[0] = 0;
          puts(model_status_text(model_run(model, &input, &open)));
          length[0] = 4;
          input.byte_size = 15;
          printf("%d\\n", model_run(model, &input, &open) == KILN_BAD_SHAPE);
          input.shape = NULL;
          printf("%d\\n", model_run(model, &input, &open) == KILN_INVALID_ARGUMENT);
          model_destroy(model);
          return 0;
        }
        """)
    build(Path("main.c"), bounded=True)
    too_small, success, result, outside, short, shapeless = output_of("./a.out").splitlines()
    assert "the output 'y' does not fit" in too_small
    assert (success, result, short, shapeless) == ("success", "3 2", "1", "1")
    assert "axis 0 of the input 'x' is outside n=1..512" in outside


def test_the_caller_can_stop_a_loop():
    Path("model.onnx").write_bytes(counting_loop().SerializeToString())
    Path("main.c").write_text("""
        #include <stdio.h>
        #include "model.h"

        static int32_t after_ten(void* asked) { return ++*(int*)asked > 10; }

        static void run(const kiln_options* options, int64_t turns) {
          float start = 0, total = 0, doubled = 0;
          kiln_instance* model;
          model_create(options, &model);
          *(int*)options->stop_context = 0;
          const kiln_status status = model_run(model, &turns, &start, &total, &doubled);
          printf("%s, asked %d\\n", model_status_text(status), *(int*)options->stop_context);
          if (status != KILN_STOPPED) printf("%g\\n", total);
          model_destroy(model);
        }

        int main(void) {
          int asked;
          kiln_options options = KILN_OPTIONS_INIT;
          options.should_stop = after_ten;
          options.stop_context = &asked;
          run(&options, 10);
          run(&options, INT64_MAX);
          options.struct_size = offsetof(kiln_options, should_stop);
          run(&options, 20);
          return 0;
        }
        """)
    kiln("compile", "model.onnx", "-o", "model.a")
    output_of(*STRICT_C99, "main.c", "model.a")
    assert output_of("./a.out").splitlines() == [
        *("success, asked 10", "10"),
        "the caller stopped the run, asked 11",
        *("success, asked 0", "20"),
    ]
