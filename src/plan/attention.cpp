#include "plan/attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "plan/stencils.h"

namespace kiln {
namespace {

/// Enough queries to repay a pass over all keys and values, whose scores still fit in the cache.
constexpr int64_t kUsualQueries = 56;
constexpr int64_t kFewestQueries = 16;
constexpr int64_t kMostQueries = 256;

bool multiplies_activations(const Graph& graph, const Group& group) {
  return group.anchor != nullptr && group.anchor->op == Op::matmul &&
         is_float(graph.type(group.anchor->inputs[0]).dtype) && graph.constant(group.anchor->inputs[1]) == nullptr &&
         std::ranges::count(group.nodes, Op::gather, &Node::op) == 0;
}

int reads_of(const Group& group, Value value) {
  int reads = 0;
  for (const Node* node : group.nodes) reads += static_cast<int>(std::ranges::count(node->inputs, value));
  return reads;
}

/// Blocks of one size get kernels with exact tiles.
int64_t queries_per_block(Dim queries) {
  if (!queries.is_constant()) return kUsualQueries;
  if (queries.constant() <= kMostQueries) return std::max<int64_t>(queries.constant(), 1);
  for (int64_t size = kUsualQueries * 3 / 4; size <= 2 * kUsualQueries; ++size) {
    if (queries.constant() % size == 0) return size;
  }
  return kUsualQueries;
}

int64_t choose_queries(const Chooser& chooser, const Shape& scores, const Shape& result) {
  const Dim queries = result[result.size() - 2];
  const auto subject = [&] {
    return fmt::format("attention {}, {} keys", extents_text(result), extents_text({scores.back()}));
  };
  return chooser.choose_number(Aspect::queries, subject, queries_per_block(queries), [&] {
    Ints sizes;
    for (int64_t most = kFewestQueries; most <= kMostQueries; most *= 2) {
      if (!queries.is_constant() || queries.constant() <= most) {
        sizes.push_back(queries.is_constant() ? queries.constant() : most);
        continue;
      }
      int64_t size = most;
      while (size > most / 2 && queries.constant() % size != 0) --size;
      sizes.push_back(size > most / 2 ? size : most);
    }
    return sizes;
  });
}

/// One block of queries of one head.
struct Block {
  const Shape& whole;  // The result's extents.
  const Shape& index;
  Dim first;
  Dim count;

  View of_head(View view) const {
    for (int64_t axis = 0; axis < view.rank() - 2; ++axis) view = along(view, axis, index[axis], 1);
    return view;
  }
  View of_queries(const View& view) const { return along(of_head(view), view.rank() - 2, first, count); }

  View along(const View& view, int64_t axis, Dim start, Dim size) const {
    if (view.extents[axis] == 1) return view;
    Shape extents = view.extents;
    extents[axis] = whole[axis];
    return view.broadcast(extents).sliced(axis, start, size);
  }
};

}  // namespace

std::vector<Group> join_attention(const Graph& graph, std::vector<Group> groups) {
  const std::vector<int> uses = graph.use_counts();
  std::map<Value, Group*> makers;
  const auto private_maker = [&](const Group& reader, Value value) -> Group* {
    const auto found = makers.find(value);
    return found != makers.end() && reads_of(reader, value) == uses[value.id] ? found->second : nullptr;
  };
  const auto leading = [&](Value value) {
    const Shape& shape = graph.type(value).shape;
    return Shape(shape.begin(), shape.end() - 1);
  };
  const auto find_scoring = [&](const Group& weighing) -> Group* {
    for (const Node* node : weighing.nodes) {
      for (const Value input : node->inputs) {
        Group* maker = private_maker(weighing, input);
        if (maker != nullptr && multiplies_activations(graph, *maker) &&
            graph.type(input).shape == graph.type(weighing.root().output()).shape)
          return maker;
      }
    }
    return nullptr;
  };

  for (Group& mixing : groups) {
    if (mixing.root().outputs.size() == 1) makers[mixing.root().output()] = &mixing;
    if (!multiplies_activations(graph, mixing)) continue;
    const Value weights = mixing.anchor->inputs[0];
    Group* weighing = uses[weights.id] == 1 ? private_maker(mixing, weights) : nullptr;
    if (weighing == nullptr || !weighing->by_rows || leading(weights) != leading(mixing.root().output())) continue;
    Group* scoring = find_scoring(*weighing);
    if (scoring == nullptr) continue;

    Group joined{.stages = {std::exchange(*scoring, {}), std::exchange(*weighing, {}), mixing}};
    for (const Group& stage : joined.stages)
      joined.nodes.insert(joined.nodes.end(), stage.nodes.begin(), stage.nodes.end());
    mixing = std::move(joined);
  }
  std::erase_if(groups, [](const Group& group) { return group.nodes.empty(); });
  return groups;
}

void launch_attention(Launcher& launcher, const Graph& graph, const Group& group, const ViewOf& view_of,
                      const View& output) {
  if (output.empty()) return;
  const int64_t query_axis = output.rank() - 2;
  const Dim queries = output.extents[query_axis];
  const Shape& scores = graph.type(group.stages.front().root().output()).shape;
  const int64_t most = choose_queries(launcher.chooser(), scores, output.extents);
  Shape trips(output.extents.begin(), output.extents.end() - 1);
  trips.back() = ceil_div(queries, most);

  const auto body = [&](const Shape& index) {
    const Dim first = index.back() * most;
    const Block block{output.extents, index, first, floor_mod(queries, most) == 0 ? most : min(queries - first, most)};
    std::map<Value, View> passed_on;
    const ViewOf block_of = [&](Value value) {
      return passed_on.contains(value) ? passed_on.at(value) : block.of_queries(view_of(value));
    };
    for (const Group& stage : group.stages) {
      View result = block.of_queries(output);
      if (&stage != &group.stages.back()) {
        const Type& type = graph.type(stage.root().output());
        Shape room(type.rank(), 1);
        room[query_axis] = most;
        room.back() = round_up(type.shape.back(), kCacheLine / size_of(type.dtype));
        result = launcher.allocate(Space::scratch, type.dtype, room)
                     .sliced(query_axis, 0, block.count)
                     .sliced(query_axis + 1, 0, type.shape.back());
        passed_on[stage.root().output()] = result;
      }
      if (stage.by_rows) {
        launcher.launch_rows(make_epilogue(graph, stage, block_of, result).draft);
      } else {
        const Values& factors = stage.anchor->inputs;
        launch_stencil(launcher, *stage.anchor, {block_of(factors[0]), block.of_head(view_of(factors[1]))},
                       make_epilogue(graph, stage, block_of, result));
      }
    }
  };
  Dim operations = 0;
  for (const Node* product : {group.stages.front().anchor, group.stages.back().anchor})
    operations = operations +
                 2 * element_count(graph.type(product->output()).shape) * graph.type(product->inputs[0]).shape.back();
  launcher.chain({"attention", trips, output, operations}, body);
}

}  // namespace kiln
