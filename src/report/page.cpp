#include "report/page.h"

#include "report/page_files.h"

namespace kiln {
namespace {

/// With no `<` in it, no name can end the element that holds the text.
std::string to_script_text(const Json& value) {
  std::string text;
  for (const char c : to_text(value)) text += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return text;
}

}  // namespace

std::string format_page(const Json& report) {
  std::string page;
  std::string_view rest = page_file("page.html");
  // Only the template is searched for {{FILE}}, never what is put into it.
  for (size_t open = 0; (open = rest.find("{{")) != std::string_view::npos;) {
    const size_t close = rest.find("}}", open);
    const std::string_view name = rest.substr(open + 2, close - open - 2);
    page += rest.substr(0, open);
    page += name == "report" ? to_script_text(report) : std::string(page_file(name));
    rest.remove_prefix(close + 2);
  }
  return page += rest;
}

}  // namespace kiln
