#include "kernel/winograd.h"

#include <cmath>

namespace kiln {
namespace {

double evaluate(const std::vector<double>& polynomial, double x) {
  double sum = 0;
  for (size_t power = polynomial.size(); power > 0; --power) sum = sum * x + polynomial[power - 1];
  return sum;
}

}  // namespace

std::vector<double> paired_points(int64_t points) {
  // Reciprocal points near 1 keep the transforms well conditioned, and these are exact in few bits or nearly.
  if (points == 8) return {1, 2, 0.5};
  if (points == 6) return {1.5, 0.6875};
  return points == 4 ? std::vector<double>{1} : std::vector<double>{};
}

std::vector<double> vanishing_polynomial(int64_t points, double left_out) {
  std::vector<double> polynomial = {1};
  for (const double point : paired_points(points)) {
    if (point == left_out) continue;
    polynomial.insert(polynomial.begin(), 0);
    for (size_t i = 0; i + 1 < polynomial.size(); ++i) polynomial[i] -= point * point * polynomial[i + 1];
  }
  return polynomial;
}

std::vector<std::vector<double>> filter_transform(const WinogradAxis& axis) {
  if (axis.points() == 1) return {{1}};
  std::vector<std::vector<double>> rows;
  // Each row is divided by the product of its point's distances from the others.
  const auto add_row = [&](double point, double distances) {
    std::vector<double>& row = rows.emplace_back();
    for (int64_t tap = 0; tap < axis.taps; ++tap) row.push_back(std::pow(point, tap) / distances);
  };
  add_row(0, vanishing_polynomial(axis.points())[0]);
  for (const double point : paired_points(axis.points())) {
    const double distances = 2 * point * point * evaluate(vanishing_polynomial(axis.points(), point), point * point);
    add_row(point, distances);
    add_row(-point, distances);
  }
  rows.emplace_back(axis.taps).back() = 1;
  return rows;
}

}  // namespace kiln
