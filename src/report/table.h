#pragma once

#include <string>
#include <vector>

namespace kiln {

using Row = std::vector<std::string>;

/// Lines up the columns. `alignment` has an 'l' or an 'r' for each.
std::string format_table(const std::vector<Row>& rows, std::string_view alignment, std::string_view indent = "");

/// Three significant digits and a unit: "1.25 MB", "310 us", "4.10 GFLOP".
std::string format_bytes(double bytes);
std::string format_seconds(double seconds);
std::string format_flops(double flops);

/// At most `width` bytes, keeping the end, which is the telling part of a layer's name.
std::string shortened(const std::string& name, size_t width);

}  // namespace kiln
