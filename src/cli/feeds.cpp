#include "cli/feeds.h"

#include <algorithm>

#include "import/archive/archive.h"
#include "io/metadata.h"
#include "io/npy.h"
#include "load/made_up_inputs.h"
#include "support/text.h"

namespace kiln::cli {
namespace {

using Ports = std::span<const kiln_port>;

std::vector<std::string> names_of(Ports ports) {
  std::vector<std::string> names;
  for (const kiln_port& port : ports) names.emplace_back(port.name);
  return names;
}

/// By name, by alias, or as numpy.savez numbers the arrays that it is given no names for.
std::optional<size_t> find_port(Ports ports, std::string_view name) {
  for (const auto member : {&kiln_port::name, &kiln_port::alias}) {
    for (size_t i = 0; i < ports.size(); ++i) {
      if (!name.empty() && ports[i].*member == name) return i;
    }
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (name == fmt::format("arr_{}", i)) return i;
  }
  return std::nullopt;
}

/// NumPy makes float64 and int64 unless told otherwise, so those are taken for any float type, and for any integer
/// type that holds the values.
Tensor narrowed(const Tensor& array, const kiln_port& port) {
  const DType wanted = type_of(port).dtype;
  const auto is_held = [&](double value) { return value >= lowest_of(wanted) && value <= highest_of(wanted); };
  const bool narrows = is_float(wanted) ? array.dtype() == DType::f64
                                        : array.dtype() == DType::i64 && wanted != DType::boolean &&
                                              size_of(wanted) < 8 && std::ranges::all_of(array.reals(), is_held);
  return narrows ? Tensor::of_reals(wanted, array.extents(), array.reals()) : array;
}

class Feeds {
 public:
  Feeds(const ModelFile& file, const LoadedModel& model, int entry, const PixelScaling& pixels)
      : file_(file), ports_(model.inputs(entry)), shapes_(model, entry), pixels_(pixels), tensors_(ports_.size()) {}

  void add(const std::string& argument) {
    const auto [port, path] = split_argument(argument);
    const Bytes content = archive::read_file_or_member(path);
    in_context([&] { return path; },
               [&] {
                 if (is_npz(content)) {
                   add_archive(decode_npz(content), port);
                 } else if (is_npy(content)) {
                   set(port ? *port : next_free(), decode_npy(content));
                 } else {
                   require(
                       is_picture(content),
                       "this is not a .npy or .npz file, nor a PNG, JPEG, BMP, GIF or PNM picture; convert it to one");
                   add_picture(port ? *port : next_free(), content);
                 }
               });
  }

  Inputs finish(Missing missing, uint32_t seed) {
    require(picture_ || !pixels_.is_given(), "--mean, --std and --range apply to pictures, and no input is one");
    std::mt19937 random(seed);
    std::vector<Tensor> tensors;
    for (const std::optional<Tensor>& given : tensors_) {
      const size_t index = tensors.size();
      require(given || missing == Missing::made_up, "{}: input {} ({}) is missing; give it with --input [NAME=]FILE",
              file_.name, quote(ports_[index].name), to_string(shapes_.type(index)));
      tensors.push_back(given ? *given : make_up_input(shapes_, index, random));
    }
    return {tensors, picture_};
  }

 private:
  /// Both names and paths may hold '=', so the split is where the left side is an input's name.
  std::pair<std::optional<size_t>, std::string> split_argument(const std::string& argument) const {
    for (size_t at = argument.find('='); at != std::string::npos; at = argument.find('=', at + 1)) {
      if (const auto port = find_port(ports_, argument.substr(0, at))) return {port, argument.substr(at + 1)};
    }
    std::error_code ignored;
    if (argument.find('=') != std::string::npos && !std::filesystem::exists(archive::locate(argument).file, ignored)) {
      fail_on_name(argument.substr(0, argument.find('=')));
    }
    return {std::nullopt, argument};
  }

  [[noreturn]] void fail_on_name(const std::string& name) const {
    fail("the model has no input {}; {}", quote(name), suggest(name, names_of(ports_)));
  }

  /// One picture at its own size, with its channels where the input seems to have them.
  Ints picture_extents(size_t index, const Bytes& content) const {
    const Shape& shape = shapes_.type(index).shape;
    Ints extents(shape.size(), 1);
    if (is_static(shape) || shape.size() < 2) return extents;
    const Picture picture = decode_picture(content, 1);
    const auto is_channels = [](const Dim& dim) { return dim == 1 || dim == 3 || dim == 4; };
    const bool channels_last = shape.size() > 2 && (is_channels(shape.back()) || !is_channels(shape.end()[-3]));
    if (channels_last) extents.back() = 3;
    extents.end()[channels_last ? -3 : -2] = picture.height;
    extents.end()[channels_last ? -2 : -1] = picture.width;
    return extents;
  }

  size_t next_free() const {
    const auto free = std::ranges::find(tensors_, false, &std::optional<Tensor>::has_value);
    require(free != tensors_.end(), "the model has only {}; leave this file out", counted(ports_.size(), "input"));
    return free - tensors_.begin();
  }

  void add_archive(const std::vector<NamedTensor>& arrays, std::optional<size_t> chosen) {
    for (const auto& [name, tensor] : arrays) {
      std::optional<size_t> port = find_port(ports_, name);
      // With one array and one place for it, its name does not matter.
      if (arrays.size() == 1 && (chosen || ports_.size() == 1)) port = chosen.value_or(0);
      if (chosen && port != chosen) continue;
      if (!port) fail_on_name(name);
      set(*port, tensor);
    }
  }

  void add_picture(size_t index, const Bytes& content) {
    const kiln_port& port = ports_[index];
    const PixelScaling scaling =
        pixels_.is_given()
            ? pixels_
            : in_context([&] { return file_.name; }, [&] { return stated_scaling(file_.content, port.name); });
    set(index,
        picture_to_tensor(
            content, {shapes_.settle(index, picture_extents(index, content)), port.scale, port.zero_point}, scaling));
    if (!picture_) picture_ = content;
  }

  void set(size_t index, const Tensor& array) {
    const kiln_port& port = ports_[index];
    require(!tensors_[index], "input {} is given twice; leave one out", quote(port.name));
    const Tensor& given = tensors_[index].emplace(narrowed(array, port));
    const Type& wanted = shapes_.type(index);
    require(fits(given, port), "input {} must be {}, not {}; {}", quote(port.name), to_string(wanted),
            to_string(array.type()),
            given.dtype() != wanted.dtype ? "convert the array with astype"
                                          : "reshape the array, or compile for its shape with --shape");
    shapes_.bind(index, given.extents());
  }

  const ModelFile& file_;
  Ports ports_;
  InputShapes shapes_;
  const PixelScaling& pixels_;
  std::vector<std::optional<Tensor>> tensors_;
  std::optional<Bytes> picture_;
};

}  // namespace

Inputs gather_inputs(const ModelFile& file, const LoadedModel& model, int entry, const Arguments& arguments,
                     Missing missing) {
  Feeds feeds(file, model, entry, arguments.pixels);
  for (const std::string& argument : arguments.inputs) feeds.add(argument);
  return feeds.finish(missing, arguments.seed);
}

std::map<std::string, Tensor> read_expected(const LoadedModel& model, const Path& path) {
  const Bytes content = archive::read_file_or_member(path);
  const std::vector<NamedTensor> arrays = in_context(
      [&] { return path.string(); },
      [&] { return is_npz(content) ? decode_npz(content) : std::vector<NamedTensor>{{"arr_0", decode_npy(content)}}; });
  require(!arrays.empty(), "{}: it holds no array", path.string());
  std::map<std::string, Tensor> expected;
  for (const auto& [name, tensor] : arrays) {
    const std::optional<size_t> port = find_port(model.outputs(), name);
    expected[port ? model.outputs()[*port].name : name] = port ? narrowed(tensor, model.outputs()[*port]) : tensor;
  }
  return expected;
}

}  // namespace kiln::cli
