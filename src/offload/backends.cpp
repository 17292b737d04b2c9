#include "offload/backends.h"

#include "offload/acl/acl_backend.h"
#include "offload/vulkan/vulkan_backend.h"
#include "support/text.h"

namespace kiln {

const Backend& find_backend(std::string_view name) {
  std::vector<const Backend*> backends = vulkan::backends();
  backends.insert(backends.begin(), &acl::backend());
  std::vector<std::string> names;
  for (const Backend* backend : backends) {
    if (name == names.emplace_back(backend->spelling())) return *backend;
  }
  fail("there is no back end {} to offload to; {}", quote(name), suggest(name, names));
}

}  // namespace kiln
