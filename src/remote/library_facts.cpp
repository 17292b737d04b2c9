#include "remote/library_facts.h"

#include <algorithm>

#include "load/library_file.h"

namespace kiln {
namespace {

constexpr const char* kDamaged = "the library is damaged; copy or compile it again";

const char* text_of(const Json& text) { return text.get_ref<const std::string&>().c_str(); }

}  // namespace

LibraryFacts::LibraryFacts(const Path& path, std::string name)
    : path_(std::filesystem::absolute(path)), name_(std::move(name)) {
  const Bytes content = read_file(path);
  summary_text_ = in_context([&] { return name_; }, [&] { return read_summary(content); });
  arch_ = arch_of_elf(content.text()).value_or(kHostArch);
  try {
    summary_ = Json::parse(summary_text_);
    for (const Json& entry : summary_.at("entries")) {
      entries_.push_back({text_of(entry.at("name")), describe_ports(entry.at("inputs")),
                          describe_ports(entry.at("outputs")), static_cast<int32_t>(entry.at("inputs").size()),
                          static_cast<int32_t>(entry.at("outputs").size())});
    }
    descriptor_ = {KILN_ABI_VERSION,
                   static_cast<int32_t>(entries_.size()),
                   entries_.data(),
                   summary_.at("weight_bytes"),
                   summary_.at("state_bytes"),
                   summary_.at("scratch_bytes"),
                   summary_.at("thread_scratch_bytes"),
                   summary_text_.c_str()};
  } catch (const Json::exception&) {
    fail("{}: {}", name_, kDamaged);
  }
}

const kiln_port* LibraryFacts::describe_ports(const Json& ports) {
  std::vector<kiln_port>& described = ports_.emplace_back();
  for (const Json& port : ports) {
    Ints& shape = shapes_.emplace_back();
    for (const Json& extent : port.at("shape")) shape.push_back(extent.is_string() ? -1 : extent.get<int64_t>());
    const std::optional<DType> dtype = parse_dtype(text_of(port.at("dtype")));
    if (!dtype) fail("{}: {}", name_, kDamaged);
    described.push_back({text_of(port.at("name")), text_of(port.at("alias")), static_cast<int32_t>(*dtype),
                         static_cast<int32_t>(shape.size()), shape.data(),
                         std::ranges::count(shape, -1) > 0 ? -1 : product(shape) * size_of(*dtype), port.at("scale"),
                         port.at("zero_point")});
  }
  return described.data();
}

}  // namespace kiln
