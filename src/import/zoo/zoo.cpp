#include "import/zoo/zoo.h"

#include <algorithm>

#include "import/zoo/architectures.h"
#include "support/text.h"

namespace kiln::zoo {
namespace {

const Architecture& find_architecture(std::string_view name) {
  const auto found = std::ranges::find(architectures(), name, &Architecture::name);
  if (found != architectures().end()) return *found;
  fail("the zoo has no network {}; choose from {}", quote(name),
       join(architectures(), ", ", [](const Architecture& architecture) { return architecture.name; }));
}

}  // namespace

void check_name(std::string_view name) { find_architecture(name); }

Imported build(std::string_view name, int64_t batch, std::string_view dtype) {
  const Architecture& architecture = find_architecture(name);
  require(batch >= 1 && batch <= kLargestSymbol, "the batch size cannot be {}; give a number from 1 up", batch);
  const std::optional<DType> type = dtype.empty() ? DType::f32 : parse_dtype(dtype);
  if (!type || (type != DType::f32 && type != DType::f16 && type != DType::i8))
    fail("the zoo has no networks of type {}; choose from 'float32', 'float16', 'int8'", quote(dtype));

  Imported imported{"zoo", {}};
  Layers layers(imported.module, *type);
  layers.give(architecture.build(layers, layers.image(batch, architecture.side)));
  imported.parameters = layers.parameters();
  return imported;
}

}  // namespace kiln::zoo
