#include <algorithm>

#include "import/tensorflow/dataflow.h"
#include "support/error.h"

namespace kiln::tensorflow {
namespace {

bool is_enter(const Step& step) { return (step.is("Enter") || step.is("RefEnter")) && step.inputs.size() == 1; }
bool is_exit(const Step& step) { return (step.is("Exit") || step.is("RefExit")) && step.inputs.size() == 1; }
bool is_next(const Step& step) { return step.is("NextIteration") || step.is("RefNextIteration"); }

/// The steps at the edge of one loop.
struct Frame {
  std::vector<size_t> enters;
  std::map<size_t, size_t> nexts;       ///< From the Enter of a value that changes to its NextIteration.
  std::map<size_t, int64_t> positions;  ///< From an Enter, its Merge and its Switch to their place in `enters`.
  std::vector<size_t> exits;
  size_t condition = 0;  ///< The LoopCond.
};

class LoopFinder {
 public:
  LoopFinder(Body& body, int level) : body_(body), level_(level), frame_of_(body.steps.size()) {
    const std::vector<bool> reached = body.reachable();
    for (const auto note :
         {&LoopFinder::note_enter, &LoopFinder::note_merge, &LoopFinder::note_switch, &LoopFinder::note_exit}) {
      for (size_t step = 0; step < reached.size(); ++step) {
        if (reached[step]) (this->*note)(step);
      }
    }
  }

  /// Going back from the results, the first Exit of a frame is met before anything within it.
  void nest_outermost() {
    std::vector<size_t> pending = body_.effects;
    for (const Edge result : body_.results) pending.push_back(result.step);
    for (std::set<size_t> seen; !pending.empty() && !frames_.empty();) {
      const size_t step = pending.back();
      pending.pop_back();
      if (!seen.insert(step).second) continue;
      const bool is_framed = step < frame_of_.size() && frame_of_[step] != nullptr;
      if (is_framed && is_exit(body_.steps[step])) {
        nest(*frame_of_[step]);
      } else if (is_framed && body_.steps[step].role == Role::operation) {
        fail("{}: it is inside a loop, where a tensor has no single value; name an output after the loop",
             describe(source_of(body_.steps[step])));
      }
      for (const size_t earlier : body_.steps[step].predecessors()) pending.push_back(earlier);
    }
  }

 private:
  size_t source(Edge edge) const { return body_.origin(edge).step; }

  void join(size_t step, size_t member) {
    frame_of_[step] = frame_of_[member];
    frame_of_[step]->positions[step] = frame_of_[step]->positions.at(member);
  }

  void note_enter(size_t index) {
    const Step& step = body_.steps[index];
    const auto* name = find_attribute<std::string>(*step.node, "frame_name");
    if (!is_enter(step) || name == nullptr) return;
    Frame& frame = frames_[{step.call, *name}];
    frame_of_[index] = &frame;
    frame.positions[index] = std::ssize(frame.enters);
    frame.enters.push_back(index);
  }

  void note_merge(size_t index) {
    const Step& step = body_.steps[index];
    if (!is_merge(step) || step.inputs.size() != 2) return;
    size_t enter = source(step.inputs[0]);
    size_t next = source(step.inputs[1]);
    if (is_next(body_.steps[enter])) std::swap(enter, next);
    if (!is_enter(body_.steps[enter]) || frame_of_[enter] == nullptr || !is_next(body_.steps[next])) return;
    Frame& frame = *frame_of_[enter];
    if (frame.nexts.contains(enter)) {
      // Values that start alike may share an Enter, and each needs its own.
      Step copy = body_.steps[enter];
      enter = body_.add(std::move(copy));
      frame_of_.push_back(nullptr);
      note_enter(enter);
    }
    frame.nexts[enter] = next;
    join(index, enter);
  }

  void note_switch(size_t index) {
    const Step& step = body_.steps[index];
    if (!is_switch(step)) return;
    const size_t value = source(step.inputs[0]);
    const size_t condition = source(step.inputs[1]);
    if (frame_of_[value] == nullptr || !body_.steps[condition].is("LoopCond")) return;
    join(index, value);
    frame_of_[index]->condition = condition;
  }

  void note_exit(size_t index) {
    const Step& step = body_.steps[index];
    if (!is_exit(step)) return;
    const size_t value = source(step.inputs[0]);
    if (frame_of_[value] == nullptr || !is_switch(body_.steps[value])) return;
    frame_of_[index] = frame_of_[value];
    frame_of_[index]->exits.push_back(index);
  }

  void nest(const Frame& frame) {
    const Step& condition = body_.steps[frame.condition];
    Step loop{condition.node, condition.name, condition.index, Role::loop};
    pass_through(frame.condition);
    Edges nexts;
    for (const size_t enter : frame.enters) {
      const Step& step = body_.steps[enter];
      loop.inputs.push_back(step.inputs[0]);
      loop.after.insert(loop.after.end(), step.after.begin(), step.after.end());
      const auto next = frame.nexts.find(enter);
      if (next != frame.nexts.end()) pass_through(next->second);
      nexts.push_back({next != frame.nexts.end() ? next->second : enter});
    }
    const Boundary boundary{[&](Edge edge) {
                              const auto found = frame.positions.find(edge.step);
                              return found != frame.positions.end() ? std::optional(found->second) : std::nullopt;
                            },
                            [&](size_t step) { return frame.positions.contains(step); }};
    for (const Edges& results : {Edges{{frame.condition}}, nexts})
      loop.bodies.push_back(std::make_shared<const Body>(nest_dataflow(extract(body_, results, boundary), level_ + 1)));
    const size_t added = body_.add(std::move(loop));
    for (const size_t exit : frame.exits) {
      Step& step = body_.steps[exit];
      step.forward({{added, frame.positions.at(source(step.inputs[0]))}});
      step.after.clear();
    }
  }

  void pass_through(size_t step) { body_.steps[step].role = Role::forward; }

  Body& body_;
  int level_;
  std::map<std::pair<size_t, std::string>, Frame> frames_;
  std::vector<Frame*> frame_of_;  // By step, for the steps at a frame's edge.
};

}  // namespace

void nest_loops(Body& body, int level) { LoopFinder(body, level).nest_outermost(); }

}  // namespace kiln::tensorflow
