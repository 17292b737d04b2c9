// The vector builder that all generators are written over. No LLVM type shows here.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "ir/ops.h"
#include "target/target.h"

namespace kiln::codegen {

class Emitter;

/// A scalar or a vector in registers. float16 and bfloat16 values are only bits, for moving and casting, except that
/// a target with half floats can add, multiply-add and convert float16.
struct Val {
  Emitter* emitter = nullptr;
  void* handle = nullptr;
  DType dtype = DType::f32;
  int lanes = 1;

  /// A scalar constant of this value's type.
  Val like(double number) const;
};

/// The address of an element.
struct Ptr {
  Emitter* emitter = nullptr;
  void* handle = nullptr;
  DType dtype = DType::f32;
};

/// A value that may be assigned inside loops and branches. It ends up in registers.
class Variable {
 public:
  explicit Variable(Val initial);
  Val get() const;
  /// A scalar fills all lanes.
  void set(Val value) const;

 private:
  Val slot_;
};

/// One vector's worth of a run of elements: the first `count` of its `lanes` are in use.
struct Piece {
  int64_t start;
  int lanes;
  int count;
  Val limit{};  ///< If set, an index that the run works out: no more lanes than this are in use.

  bool is_limited() const { return limit.handle != nullptr; }
};

/// Cuts `count` elements into vectors.
std::vector<Piece> pieces_of(int64_t count, int lanes);

using SymbolValues = std::map<std::string, Val>;

enum class BitOp : uint8_t { bit_and, bit_or, bit_xor, shift_left, shift_right };

/// Emits the body of one kernel. Wherever scalars and vectors meet, the scalars are repeated.
class Emitter {
 public:
  struct State;
  Emitter(State& state, const Target& target) : state_(state), target_(target) {}

  const Target& target() const { return target_; }

  Ptr operand(int index, DType dtype);
  Ptr thread_scratch();
  /// On the stack, aligned to a cache line.
  Ptr local_array(DType dtype, int64_t count);
  Val first_task();
  Val end_task();

  Val constant(DType dtype, double number);
  Val integer(DType dtype, int64_t number);
  /// The symbols of `number` are the kernel's arguments.
  Val index(Dim number);
  Val index(Dim number, const SymbolValues& symbols);
  /// The vector 0, 1, 2, ...
  Val lane_numbers(int lanes);

  /// Which lanes of the piece are in use.
  Val mask(const Piece& piece);
  Val splat(Val scalar, int lanes);
  Val lane(Val vector, int index);
  Val with_lane(Val vector, int index, Val scalar);
  /// Picks lanes of `a` and `b` laid end to end.
  Val shuffle(Val a, Val b, std::span<const int> lanes);

  Ptr advance(Ptr pointer, Val elements);
  Val load(Ptr pointer);
  /// Touches only the lanes in use, `stride` elements apart; the others are 0. A stride of 0 gives a scalar.
  Val load(Ptr run, Piece piece, Dim stride = 1);
  /// The same, with each lane a further `offsets` on.
  Val gather(Ptr run, Piece piece, Dim stride, Val offsets);
  void store(Ptr run, Piece piece, Dim stride, Val value);
  void prefetch(Ptr pointer);

  /// add, sub, mul, div, max, min, equal, less or less_equal, as the IR defines them, except that an integer
  /// division must neither be by 0 nor overflow.
  Val binary(Op op, Val a, Val b);
  /// abs, neg, sqrt, and floor, ceil and round where the target has instructions for them.
  Val unary(Op op, Val x);
  /// shift_right keeps the sign of a signed type.
  Val bits(BitOp op, Val a, Val b);
  /// a * b + c, rounded once where the target can.
  Val multiply_add(Val a, Val b, Val c);
  Val select(Val condition, Val if_true, Val if_false);
  /// Between booleans, integers, float32 and float64. A float must be within the integer type's range.
  Val convert(Val x, DType to);
  /// Float to integer as the IR defines it.
  Val convert_saturating(Val x, DType to);
  /// The same bits as another type; the number of lanes follows.
  Val reinterpret(Val x, DType to);
  /// The same vector, computed before anything that is emitted later. With every register in use, LLVM's own
  /// ordering would start on later work early, and spill.
  Val in_order(Val x);
  /// One of LLVM's target intrinsics, whose result has the type of `like`. Operands are taken as bits.
  Val call(const std::string& intrinsic, Val like, const std::vector<Val>& operands);
  /// One that has no result.
  void perform(const std::string& intrinsic, const std::vector<std::variant<Val, Ptr>>& operands);
  /// x86 instructions that update $0 in place from $2 and $3, and may use $1 as they please. All are whole registers.
  Val update_in_place(const std::string& assembly, Val sums, Val a, Val b);
  /// An AArch64 instruction that updates $0 in place from $1 and one lane of $2.
  Val update_by_lane(const std::string& assembly, Val sums, Val a, Val lanes);
  /// Runs tasks [first, end) of another kernel, which cannot fail.
  void call_kernel(const std::string& symbol, const std::vector<Ptr>& operands, const std::vector<Val>& arguments,
                   Val first, Val end);
  /// Whether any lane is true.
  Val any(Val condition);

  /// Runs `body(i)` for i in [begin, end). Constant ranges of 0 or 1 make no loop.
  void loop(Val begin, Val end, const std::function<void(Val)>& body);
  void loop(Dim count, const std::function<void(Val)>& body) { loop(index(0), index(count), body); }
  /// Runs `body(first, piece)` for each vector's worth of `count` elements.
  void loop_over_vectors(Dim count, int lanes, const std::function<void(Val, const Piece&)>& body);
  /// Runs `body(first, pieces)` for each `vectors` vectors' worth of `count` elements, and for fewer at the end.
  void loop_over_panels(Dim count, int lanes, int vectors,
                        const std::function<void(Val, const std::vector<Piece>&)>& body);
  void when(Val condition, const std::function<void()>& body);

 private:
  friend class Variable;

  Val lane_offsets(const Piece& piece, Dim stride);

  State& state_;
  const Target& target_;
};

inline Val Val::like(double number) const { return emitter->constant(dtype, number); }

inline Val operator+(Val a, Val b) { return a.emitter->binary(Op::add, a, b); }
inline Val operator-(Val a, Val b) { return a.emitter->binary(Op::sub, a, b); }
inline Val operator*(Val a, Val b) { return a.emitter->binary(Op::mul, a, b); }
inline Val operator/(Val a, Val b) { return a.emitter->binary(Op::div, a, b); }
inline Val operator<(Val a, Val b) { return a.emitter->binary(Op::less, a, b); }
inline Val operator<=(Val a, Val b) { return a.emitter->binary(Op::less_equal, a, b); }
inline Val equal(Val a, Val b) { return a.emitter->binary(Op::equal, a, b); }
inline Val max(Val a, Val b) { return a.emitter->binary(Op::max, a, b); }
inline Val min(Val a, Val b) { return a.emitter->binary(Op::min, a, b); }
inline Val operator&(Val a, Val b) { return a.emitter->bits(BitOp::bit_and, a, b); }
inline Val operator|(Val a, Val b) { return a.emitter->bits(BitOp::bit_or, a, b); }
inline Val operator^(Val a, Val b) { return a.emitter->bits(BitOp::bit_xor, a, b); }
inline Val operator<<(Val a, Val b) { return a.emitter->bits(BitOp::shift_left, a, b); }
inline Val operator>>(Val a, Val b) { return a.emitter->bits(BitOp::shift_right, a, b); }

inline Val operator-(Val x) { return x.emitter->unary(Op::neg, x); }
inline Val abs(Val x) { return x.emitter->unary(Op::abs, x); }
inline Val multiply_add(Val a, Val b, Val c) { return a.emitter->multiply_add(a, b, c); }
inline Val select(Val condition, Val a, Val b) { return a.emitter->select(condition, a, b); }
inline Val convert(Val x, DType to) { return x.emitter->convert(x, to); }
inline Val reinterpret(Val x, DType to) { return x.emitter->reinterpret(x, to); }

/// `count` lanes from `first` on.
Val lanes_of(Val x, int first, int count);
inline Val half_of(Val x, int which) { return lanes_of(x, which * x.lanes / 2, x.lanes / 2); }
Val concatenate(Val a, Val b);
/// All lanes of all the vectors, combined with add, mul, max or min.
Val fold_lanes(Op combiner, const std::vector<Val>& vectors);
/// Division of indices that are known not to be negative, which is cheaper.
inline Val quotient(Val a, Val b) {
  const DType word = a.emitter->target().arch == Arch::arm ? DType::u32 : DType::u64;
  return convert(convert(a, word) / convert(b, word), DType::i64);
}
inline Val quotient(Val a, Dim b) { return quotient(a, a.emitter->index(b)); }

template <class T>
concept Number = std::is_arithmetic_v<T>;

/// A number beside a Val takes the Val's type.
Val as_val(Val other, Number auto number) {
  if constexpr (std::is_integral_v<decltype(number)>) {
    return other.emitter->integer(other.dtype, number);
  } else {
    return other.like(number);
  }
}

Val operator+(Val a, Number auto b) { return a + as_val(a, b); }
Val operator-(Val a, Number auto b) { return a - as_val(a, b); }
Val operator*(Val a, Number auto b) { return a * as_val(a, b); }
Val operator/(Val a, Number auto b) { return a / as_val(a, b); }
Val operator<(Val a, Number auto b) { return a < as_val(a, b); }
Val operator&(Val a, Number auto b) { return a & as_val(a, b); }
Val operator|(Val a, Number auto b) { return a | as_val(a, b); }
Val operator<<(Val a, Number auto b) { return a << as_val(a, b); }
Val operator>>(Val a, Number auto b) { return a >> as_val(a, b); }
Val equal(Val a, Number auto b) { return equal(a, as_val(a, b)); }
Val max(Val a, Number auto b) { return max(a, as_val(a, b)); }
Val min(Val a, Number auto b) { return min(a, as_val(a, b)); }

inline Ptr operator+(Ptr pointer, Val elements) { return pointer.emitter->advance(pointer, elements); }
Ptr operator+(Ptr pointer, Dim elements);
inline Val operator*(Val a, Dim b) { return a * a.emitter->index(b); }
inline Val operator+(Val a, Dim b) { return a + a.emitter->index(b); }

}  // namespace kiln::codegen
