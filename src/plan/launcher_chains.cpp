// The part of Launcher that makes one launch of several.
#include <algorithm>

#include "plan/cost_model.h"
#include "plan/launcher.h"

namespace kiln {
namespace {

/// How many of the outer loops the symbols depend on.
int64_t loops_among(const Symbols& symbols, int64_t loops) {
  while (loops > 0 && !symbols.contains(loop_index(loops - 1).to_string())) --loops;
  return loops;
}

}  // namespace

void Launcher::chain(const ChainOutline& outline, const std::function<void(const Shape& index)>& body) {
  const Shape& trips = outline.trips;
  const View& output = outline.output;
  Shape index;
  for (int64_t axis = 0; axis < std::ssize(trips); ++axis) index.push_back(trips[axis] == 1 ? 0 : loop_index(axis));
  const int first_private = buffer_count();
  captured_.emplace();
  body(index);
  const std::vector<Launch> launches = *std::exchange(captured_, std::nullopt);

  Launch whole{.kernel = 0,
               .operands = {{output.buffer, output.dtype}},
               .task_count = product(trips),
               .operations = outline.operations};
  Dim thread_bytes = 0;
  std::map<int, Stage::Place> places = {{output.buffer, {kOutputOperand, 0}}};
  const auto place_of = [&](const View& view) {
    if (!places.contains(view.buffer)) {
      if (view.buffer >= first_private && buffer(view).space == Space::scratch) {
        places[view.buffer] = {Stage::kThreadScratch, thread_bytes};
        const auto room = unreserved_.extract(view.buffer);
        const Dim bytes = room.empty() ? 0 : product(room.mapped().shape) * size_of(room.mapped().dtype);
        thread_bytes = thread_bytes + round_up(bytes + buffer(view).slack, kCacheLine);
      } else {
        places[view.buffer] = {static_cast<int>(whole.operands.size()), 0};
        whole.operands.push_back({view.buffer, view.dtype});
      }
    }
    Stage::Place place = places.at(view.buffer);
    place.bytes = place.bytes + view.offset * size_of(view.dtype);
    return place;
  };

  Chain chain{outline.name};
  Symbols symbols;
  std::map<int, int64_t> loops_of_buffers;
  for (const Launch& launch : launches) {
    if (launch.failure) internal_error("a stage of a chain can fail");
    Stage& stage = chain.stages.emplace_back(Stage{std::make_shared<ScheduledKernel>(plan_.kernels[launch.kernel]),
                                                   {},
                                                   launch.arguments,
                                                   launch.first_task,
                                                   launch.task_count,
                                                   0});
    for (const View& view : launch.operands) stage.operands.push_back(place_of(view));
    Symbols own = symbols_of(stage);
    stage.loops = loops_among(own, std::ssize(trips));
    for (const View& view : launch.operands) stage.loops = std::max(stage.loops, loops_of_buffers[view.buffer]);
    loops_of_buffers[launch.operands[kOutputOperand].buffer] = stage.loops;
    symbols.merge(own);
  }

  for (const Dim trip : trips) trip.collect_symbols(symbols);
  for (int64_t axis = 0; axis < std::ssize(trips); ++axis) symbols.erase(loop_index(axis).to_string());
  chain.symbols.assign(symbols.begin(), symbols.end());
  for (const std::string& symbol : symbols) whole.arguments.push_back(Dim::symbol(symbol));
  whole.parallel_gain = parallel_gain(whole.operations, target());
  whole.kernel = add_kernel({{trips, {}, std::move(chain), {}}, {}});

  const std::optional<int64_t> most = most_bytes(entry(), {DType::u8, {thread_bytes}});
  if (thread_bytes.is_constant() || (most && *most <= largest_planned_)) {
    whole.thread_scratch_size = most ? *most : thread_bytes.constant();
  } else {
    add(ReserveForThreads{thread_bytes});
  }
  add(std::move(whole));
}

}  // namespace kiln
