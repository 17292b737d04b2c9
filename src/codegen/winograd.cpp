// The transforms before and after Winograd's products. Each works on one tile, a vector of channels at a time.
#include <cmath>

#include "codegen/generators.h"

namespace kiln::codegen {
namespace {

using Vals = std::vector<Val>;

/// The polynomial's coefficients times every other value from `first` on. Its last coefficient is 1.
Val weighted_sum(const std::vector<double>& polynomial, const Vals& values, size_t first) {
  Val sum = values[first + 2 * (polynomial.size() - 1)];
  for (size_t i = 0; i + 1 < polynomial.size(); ++i)
    sum = multiply_add(values[first + 2 * i], sum.like(polynomial[i]), sum);
  return sum;
}

Vals to_points(const Vals& inputs) {
  const auto points = std::ssize(inputs);
  if (points == 1) return inputs;
  Vals results = {weighted_sum(vanishing_polynomial(points), inputs, 0)};
  for (const double point : paired_points(points)) {
    const Val odd = weighted_sum(vanishing_polynomial(points, point), inputs, 1);
    const Val even = weighted_sum(vanishing_polynomial(points, point), inputs, 2);
    for (const double factor : {point, -point}) results.push_back(multiply_add(odd, odd.like(factor), even));
  }
  results.push_back(weighted_sum(vanishing_polynomial(points), inputs, 1));
  return results;
}

Vals from_points(const Vals& products, int64_t outputs) {
  if (products.size() == 1) return products;
  const std::vector<double> points = paired_points(std::ssize(products));
  Vals results;
  for (int64_t power = 0; power < outputs; ++power) {
    std::optional<Val> sum;
    if (power == 0) sum = products.front();
    if (power == outputs - 1) sum = products.back();
    for (size_t pair = 0; pair < points.size(); ++pair) {
      const Val positive = products[2 * pair + 1];
      const Val negative = products[2 * pair + 2];
      const Val both = power % 2 == 0 ? positive + negative : positive - negative;
      const Val factor = both.like(std::pow(points[pair], power));
      sum = sum ? multiply_add(both, factor, *sum) : both * factor;
    }
    results.push_back(*sum);
  }
  return results;
}

/// One row or column of a tile.
struct Line {
  Val position;
  std::optional<Val> is_inside;  ///< Empty if it is in every tile.
};

class TileWriter {
 public:
  TileWriter(const Generation& g, Val task)
      : g_(g), e_(g.emitter), core_(std::get<WinogradTransform>(g.kernel.core)), at_(e_, g.kernel) {
    const Val tile_row = quotient(task, core_.axes[1].tiles);
    const Val image = quotient(tile_row, core_.axes[0].tiles);
    rows_ = lines(0, tile_row - image * core_.axes[0].tiles);
    columns_ = lines(1, task - tile_row * core_.axes[1].tiles);
    at_ = at_.moved(0, image);
    tile_offset_ = task * core_.tile_stride;
  }

  void emit() const {
    e_.loop_over_panels(g_.kernel.extents.back(), g_.schedule.lanes, 1,
                        [&](Val first, const std::vector<Piece>& pieces) {
                          for (const Piece& piece : pieces) {
                            const Cursor at = at_.moved(g_.kernel.channel_axis(), first);
                            core_.to_planes ? emit_to_planes(at, piece) : emit_to_image(at, piece);
                          }
                        });
  }

 private:
  /// A line outside the image gets the position of one inside.
  std::vector<Line> lines(int axis, Val tile) const {
    const WinogradAxis& own = core_.axes[axis];
    const Dim extent = g_.kernel.extents[axis + 1];
    std::vector<Line> all;
    for (int64_t i = 0; i < (core_.to_planes ? own.points() : own.outputs); ++i) {
      const Dim first = core_.to_planes ? i - own.pad : Dim(i);
      const Val position = tile * own.outputs + first;
      if (always_at_most(0, first) && always_at_most((own.tiles - 1) * own.outputs + first, extent - 1)) {
        all.push_back({position, {}});
      } else {
        const Val nearest = max(min(position, e_.index(extent - 1)), 0);
        all.push_back({core_.to_planes ? nearest : position, equal(nearest, position)});
      }
    }
    return all;
  }

  Val zero_outside(const Line& line, Val value) const {
    if (!line.is_inside) return value;
    return reinterpret(reinterpret(value, DType::i32) & -convert(*line.is_inside, DType::i32), DType::f32);
  }

  Ptr in_plane(Ptr planes, size_t row, size_t column) const {
    return planes + tile_offset_ + static_cast<int64_t>(row * core_.axes[1].points() + column) * core_.plane_stride;
  }

  void emit_to_planes(const Cursor& at, const Piece& piece) const {
    std::vector<Vals> across;
    for (const Line& row : rows_) {
      Vals inputs;
      for (const Line& column : columns_) {
        const Ptr pixel = at.moved(1, row.position).moved(2, column.position)[kInputOperand];
        inputs.push_back(zero_outside(column, zero_outside(row, e_.load(pixel, piece))));
      }
      across.push_back(to_points(inputs));
    }
    for (size_t column = 0; column < columns_.size(); ++column) {
      Vals inputs;
      for (const Vals& row : across) inputs.push_back(row[column]);
      const Vals results = to_points(inputs);
      for (size_t row = 0; row < results.size(); ++row)
        e_.store(in_plane(at[kOutputOperand], row, column), piece, 1, results[row]);
    }
  }

  void emit_to_image(const Cursor& at, const Piece& piece) const {
    std::vector<Vals> down(rows_.size());
    for (int64_t column = 0; column < core_.axes[1].points(); ++column) {
      Vals products;
      for (int64_t row = 0; row < core_.axes[0].points(); ++row)
        products.push_back(e_.load(in_plane(at[kInputOperand], row, column), piece));
      const Vals results = from_points(products, core_.axes[0].outputs);
      for (size_t row = 0; row < results.size(); ++row) down[row].push_back(results[row]);
    }
    constexpr int kBias = kInputOperand + 1;
    const int channel_axis = g_.kernel.channel_axis();
    const std::optional<Val> bias =
        core_.biased ? std::optional(e_.load(at[kBias], piece, at.stride(kBias, channel_axis))) : std::nullopt;
    const auto if_inside = [&](const Line& line, const auto& body) {
      e_.when(line.is_inside.value_or(e_.constant(DType::boolean, 1)), body);
    };
    for (size_t row = 0; row < rows_.size(); ++row) {
      if_inside(rows_[row], [&] {
        const Vals sums = from_points(down[row], core_.axes[1].outputs);
        const Cursor start = at.moved(1, rows_[row].position).moved(2, columns_[0].position);
        for (size_t column = 0; column < sums.size(); ++column) {
          if_inside(columns_[column], [&] {
            const Val sum = bias ? sums[column] + *bias : sums[column];
            g_.steps.finish({start.moved(2, static_cast<int64_t>(column)), channel_axis, {piece}, {sum}});
          });
        }
      });
    }
  }

  const Generation& g_;
  Emitter& e_;
  const WinogradTransform& core_;
  Cursor at_;
  Val tile_offset_;
  std::vector<Line> rows_;
  std::vector<Line> columns_;
};

}  // namespace

void generate_winograd_transform(const Generation& generation) {
  Emitter& e = generation.emitter;
  e.loop(e.first_task(), e.end_task(), [&](Val task) { TileWriter(generation, task).emit(); });
}

}  // namespace kiln::codegen
