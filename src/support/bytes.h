#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace kiln {

/// Read-only bytes that keep their owner, a heap block or a mapped file, alive. Copies are cheap.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, std::span<const std::byte> view) : owner_(std::move(owner)), view_(view) {}

  explicit Bytes(std::vector<std::byte> storage) {
    auto owner = std::make_shared<const std::vector<std::byte>>(std::move(storage));
    view_ = *owner;
    owner_ = std::move(owner);
  }

  static Bytes copy_of(const void* data, size_t size) {
    const auto* first = static_cast<const std::byte*>(data);
    return Bytes(std::vector<std::byte>(first, first + size));
  }

  static Bytes copy_of(std::string_view text) { return copy_of(text.data(), text.size()); }

  const std::byte* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }

  bool contains(size_t offset, size_t count) const { return offset <= size() && count <= size() - offset; }

  /// The range must be one that `contains` accepts.
  Bytes slice(size_t offset, size_t count) const { return {owner_, view_.subspan(offset, count)}; }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> view_;
};

}  // namespace kiln
