#include <algorithm>

#include "support/text.h"
#include "tosa/validate/rules.h"

namespace kiln::tosa {
namespace {

using enum Element;

/// Most rows belong to the profile and the extensions that their types suggest. These are the exceptions.
enum class Offer : uint8_t { by_types, either_profile, ext_int16 };

struct Row {
  Types types;
  Offer offer = Offer::by_types;
};

using Rows = std::vector<Row>;
using Elements = std::vector<Element>;

Rows operator+(Rows a, const Rows& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Rows rows(std::initializer_list<Types> list) {
  Rows result;
  for (const Types& types : list) result.push_back({types});
  return result;
}

Rows same(const Elements& elements) {
  Rows result;
  for (const Element element : elements) result.push_back({{element}});
  return result;
}

Rows giving(Element output, Rows list) {
  for (Row& row : list) row.types.output = output;
  return list;
}

/// From each of `a` to each other of `b`.
Rows casts(const Elements& a, const Elements& b) {
  Rows result;
  for (const Element from : a) {
    for (const Element to : b) {
      if (from != to) result.push_back({{from, to}});
    }
  }
  return result;
}

Rows both_ways(const Elements& a, const Elements& b) { return casts(a, b) + casts(b, a); }

Rows offered(Offer offer, Rows list) {
  for (Row& row : list) row.offer = offer;
  return list;
}

Rows either(Rows list) { return offered(Offer::either_profile, std::move(list)); }
Rows extended(Rows list) { return offered(Offer::ext_int16, std::move(list)); }

Rows make_table(Opcode opcode) {
  const Rows logic = either(same({boolean}));
  const Rows integers = same({int8, int16, int32});
  const Rows floats = same({fp16, fp32, bf16});
  const Rows fp8 = same({fp8e4m3, fp8e5m2});
  const Rows narrow = same({int8}) + extended(same({int16}));
  switch (opcode) {
    case Opcode::argmax: return giving(int32, narrow + floats + fp8);
    case Opcode::avg_pool2d:
      return rows({{int8, int8, int8, int32}}) + extended(rows({{int16, int16, int16, int32}})) +
             rows({{fp16},
                   {fp16, fp16, fp16, fp32},
                   {fp32},
                   {bf16, bf16, bf16, fp32},
                   {fp8e4m3, fp8e4m3, fp8e4m3, fp16},
                   {fp8e5m2, fp8e5m2, fp8e5m2, fp16}});
    case Opcode::conv2d:
    case Opcode::conv3d:
    case Opcode::depthwise_conv2d:
    case Opcode::transpose_conv2d:
      return rows({{int8, int32, int8, int32},
                   {int8, int32, int4, int32},
                   {int16, int48, int8, int48},
                   {fp16},
                   {fp16, fp16, fp16, fp32},
                   {fp32},
                   {bf16, bf16, bf16, fp32},
                   {fp8e4m3, fp16, fp8e4m3, fp16},
                   {fp8e5m2, fp16, fp8e5m2, fp16}});
    case Opcode::fft2d:
    case Opcode::rfft2d: return same({fp32});
    case Opcode::matmul:
      return rows({{int8, int32}, {int16, int48}, {fp16}}) + giving(fp32, floats) + giving(fp16, fp8);
    case Opcode::max_pool2d: return narrow + floats + fp8;
    case Opcode::clamp: return narrow + floats;
    case Opcode::add:
    case Opcode::sub: return either(same({int32})) + floats;
    case Opcode::mul: return giving(int32, same({int8, int16})) + either(same({int32})) + floats;
    case Opcode::intdiv: return either(same({int32}));
    case Opcode::arithmetic_right_shift:
    case Opcode::bitwise_and:
    case Opcode::bitwise_or:
    case Opcode::bitwise_xor:
    case Opcode::bitwise_not: return same({int8, int16, int32});
    case Opcode::logical_left_shift:
    case Opcode::logical_right_shift: return either(integers);
    case Opcode::logical_and:
    case Opcode::logical_or:
    case Opcode::logical_xor:
    case Opcode::logical_not:
    case Opcode::reduce_all:
    case Opcode::reduce_any: return either(same({boolean}));
    case Opcode::maximum:
    case Opcode::minimum:
    case Opcode::abs:
    case Opcode::reduce_sum: return same({int32}) + floats;
    case Opcode::table: return same({int8}) + extended(rows({{int16, int32}}));
    case Opcode::clz: return same({int32});
    case Opcode::negate:
    case Opcode::reduce_max:
    case Opcode::reduce_min: return integers + floats;
    case Opcode::select: return logic + integers + floats;
    case Opcode::equal:
    case Opcode::greater:
    case Opcode::greater_equal: return giving(boolean, same({int32}) + floats);
    case Opcode::concat: return logic + narrow + same({int32}) + floats + fp8;
    case Opcode::pad:
    case Opcode::reshape:
    case Opcode::reverse:
    case Opcode::slice:
    case Opcode::tile:
    case Opcode::transpose: return logic + integers + floats + fp8;
    case Opcode::gather:
    case Opcode::scatter: return integers + floats + fp8;
    case Opcode::resize: return narrow + rows({{int8, int32}, {int16, int48}}) + floats;
    case Opcode::cast:
      return casts({boolean, int8, int16, int32}, {boolean, int8, int16, int32}) +
             both_ways({int8, int16, int32, fp8e4m3, fp8e5m2}, {fp16, fp32, bf16}) + both_ways({fp32}, {fp16, bf16});
    case Opcode::rescale: return casts({int8, int16, int32, int48}, {int8, int16, int32}) + integers;
    case Opcode::constant:
    case Opcode::identity: return logic + either(integers) + same({int4, int48}) + floats + fp8;
    case Opcode::variable:
    case Opcode::variable_write:
    case Opcode::variable_read: return same({int8, fp16, fp32});
    case Opcode::erf:
    case Opcode::sigmoid:
    case Opcode::tanh:
    case Opcode::pow:
    case Opcode::ceil:
    case Opcode::cos:
    case Opcode::exp:
    case Opcode::floor:
    case Opcode::log:
    case Opcode::reciprocal:
    case Opcode::rsqrt:
    case Opcode::sin:
    case Opcode::reduce_product: return same({fp16, fp32, bf16});
    case Opcode::stand_in:
    case Opcode::custom:
    case Opcode::cond_if:
    case Opcode::while_loop:
    case Opcode::const_shape: break;
  }
  return {};
}

const Rows& table_of(Opcode opcode) {
  static const std::vector<Rows> kTables = [] {
    std::vector<Rows> all;
    for (int i = 0; i <= static_cast<int>(Opcode::const_shape); ++i) all.push_back(make_table(static_cast<Opcode>(i)));
    return all;
  }();
  return kTables[static_cast<size_t>(opcode)];
}

}  // namespace

std::optional<Requirement> requirement_of(Opcode opcode, const Types& types) {
  const Rows& table = table_of(opcode);
  const auto row = std::ranges::find(table, types, &Row::types);
  if (row == table.end()) return std::nullopt;

  Requirement requirement;
  if (row->offer != Offer::either_profile)
    requirement.profile = is_float(types.input) || is_float(types.output) ? Profile::floating : Profile::integer;
  if (row->offer == Offer::ext_int16) requirement.extensions.insert(Extension::int16);
  constexpr std::pair<Element, Extension> kExtended[] = {{int4, Extension::int4},
                                                         {int48, Extension::int16},
                                                         {bf16, Extension::bf16},
                                                         {fp8e4m3, Extension::fp8e4m3},
                                                         {fp8e5m2, Extension::fp8e5m2}};
  for (const auto& [element, extension] : kExtended) {
    if (types.input == element || types.output == element || types.weight == element)
      requirement.extensions.insert(extension);
  }
  return requirement;
}

std::string to_string(const Types& types) {
  std::string text(name_of(types.input));
  if (types.weight != types.input) text += fmt::format(" x {}", name_of(types.weight));
  if (types.output != types.input) text += fmt::format(" -> {}", name_of(types.output));
  if (types.accumulator != types.input && types.accumulator != types.output)
    text += fmt::format(" summed in {}", name_of(types.accumulator));
  return text;
}

std::string offered_types(Opcode opcode, Element input) {
  Rows table = table_of(opcode);
  const auto differs = [&](const Row& row) { return row.types.input != input; };
  if (!std::ranges::all_of(table, differs)) std::erase_if(table, differs);
  return join(table, ", ", [](const Row& row) { return to_string(row.types); });
}

}  // namespace kiln::tosa
