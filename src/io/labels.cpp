#include "io/labels.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/text.h"

namespace kiln {
namespace {

/// The kind that keeps its keys in order takes quadratic time over many.
using SortedJson = nlohmann::json;

constexpr int64_t kMostClasses = 1 << 20;
constexpr size_t kMostBytes = size_t{1} << 24U;
constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kRemedy = "write one label a line";

void append_utf8(std::string& text, uint32_t code) {
  const int extra = code < 0x80 ? 0 : 1 + int{code >= 0x800} + int{code >= 0x10000};
  const uint32_t lead = extra == 0 ? 0 : 0xff80U >> extra;
  text += static_cast<char>(lead | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3fU));
}

std::string to_utf8(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) return std::string(content.substr(3));
  const bool big_endian = content.starts_with("\xfe\xff");
  if (!big_endian && !content.starts_with("\xff\xfe")) return std::string(content);

  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(content[at + (big_endian ? 1 : 0)]) |
           static_cast<uint8_t>(content[at + (big_endian ? 0 : 1)]) << 8U;
  };
  std::string text;
  for (size_t at = 2; at + 1 < content.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >= 0xd800 && code < 0xdc00 && at + 3 < content.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ffU) << 10U | (unit(at) & 0x3ffU));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string_view trimmed(std::string_view text, std::string_view before = kBlanks, std::string_view after = kBlanks) {
  text.remove_prefix(std::min(text.find_first_not_of(before), text.size()));
  return text.substr(0, text.find_last_not_of(after) + 1);
}

/// Takes off the quotes of CSV or Python, and a WordNet id in front, as in "n01440764 tench".
std::string bare_name(std::string_view text) {
  constexpr size_t kSynsetSize = 9;
  if (text.starts_with('n') && text.find_first_not_of(kDigits, 1) == kSynsetSize) {
    const std::string_view name = trimmed(text.substr(kSynsetSize), " \t:,");
    if (!name.empty() && name.size() < text.size() - kSynsetSize) text = name;
  }
  const char mark = text.empty() ? '\0' : text[0];
  if (text.size() < 3 || (mark != '"' && mark != '\'') || text.back() != mark) return std::string(text);
  std::string name;
  for (size_t i = 1; i + 1 < text.size(); ++i) {
    const bool escapes = (text[i] == mark || text[i] == '\\') && text[i + 1] == mark && i + 2 < text.size();
    name += text[escapes ? ++i : i];
  }
  return name;
}

Labels split_lines(std::string_view text) {
  Labels lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    require(std::ssize(lines) < kMostClasses, "it has over {} lines; name a file of labels", kMostClasses);
    lines.emplace_back(trimmed(text.substr(0, end)));
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

Labels without_blanks(Labels lines) {
  std::erase(lines, "");
  return lines;
}

/// False if the number is no class, or one that has a name already.
bool place(Labels& labels, std::string_view number, std::string name) {
  const int64_t index = parse_integer(number).value_or(-1);
  if (index < 0 || index >= kMostClasses) return false;
  if (index >= std::ssize(labels)) labels.resize(index + 1);
  return std::exchange(labels[index], std::move(name)).empty();
}

/// "3 cat", "3: cat", "3,cat", "3. cat" and the like.
std::optional<Labels> by_leading_number(std::span<const std::string> lines) {
  Labels labels;
  for (const std::string_view line : lines) {
    const size_t digits = std::min(line.find_first_not_of(kDigits), line.size());
    std::string_view rest = line.substr(digits);
    if (rest.starts_with(". ") || rest.starts_with(") ") || rest.starts_with(" - ")) rest.remove_prefix(2);
    rest = trimmed(rest, " \t:,;=");
    if (digits + rest.size() == line.size()) return std::nullopt;
    if (!place(labels, line.substr(0, digits), bare_name(rest))) return std::nullopt;
  }
  return labels;
}

/// At most `most`, of which the last takes the rest of the line.
Labels cells_of(std::string_view line, char separator, size_t most) {
  Labels cells;
  bool in_quotes = false;
  size_t start = 0;
  for (size_t at = 0; at < line.size() && cells.size() + 1 < most; ++at) {
    if (line[at] == '"') in_quotes = !in_quotes;
    if (line[at] != separator || in_quotes) continue;
    cells.push_back(bare_name(trimmed(line.substr(start, at - start))));
    start = at + 1;
  }
  cells.push_back(bare_name(trimmed(line.substr(start))));
  return cells;
}

/// The first line names the columns. The classes are in the first that has nothing but numbers.
std::optional<Labels> by_columns(std::span<const std::string> lines, char separator) {
  constexpr size_t kMostColumns = 16;
  const Labels heading = cells_of(to_lower(lines[0]), separator, kMostColumns);
  size_t names = heading.size();
  for (const char* title : {"display_name", "name", "class_name", "label_name", "label", "class", "category"}) {
    if (names == heading.size()) names = std::ranges::find(heading, title) - heading.begin();
  }
  for (size_t numbers = 0; names < heading.size() && numbers < heading.size(); ++numbers) {
    Labels labels;
    const auto is_placed = [&](const std::string& line) {
      if (line.find_first_not_of(separator) == std::string::npos) return true;
      const Labels cells = cells_of(line, separator, heading.size());
      return std::max(numbers, names) < cells.size() && place(labels, cells[numbers], cells[names]);
    };
    if (numbers != names && std::ranges::all_of(lines.subspan(1), is_placed) && !labels.empty()) return labels;
  }
  return std::nullopt;
}

/// Spreadsheets choose their separator, and may put a title above the columns' names.
std::optional<Labels> from_table(std::span<const std::string> lines) {
  constexpr size_t kMostTitleLines = 4;
  for (size_t title = 0; title <= kMostTitleLines && title + 2 < lines.size(); ++title) {
    for (const char separator : {',', ';', '\t'}) {
      if (auto labels = by_columns(lines.subspan(title), separator)) return labels;
    }
  }
  return std::nullopt;
}

/// Numbered lines under a comment, or under a heading that `from_table` does not know.
std::optional<Labels> under_heading(std::span<const std::string> lines) {
  if (lines.size() < 3 || lines[0].find_first_of(kDigits) == 0) return std::nullopt;
  std::optional<Labels> labels = by_leading_number(lines.subspan(1));
  const auto is_wide = [](const std::string& line) {
    return cells_of(line, ',', 3).size() == 3 || cells_of(line, ';', 3).size() == 3;
  };
  require(!labels || !is_wide(lines[0]) || !is_wide(lines[1]),
          "its heading {} does not say which column has the labels; call that one 'name'", quote(lines[0]));
  return labels;
}

/// As Python prints one: "{0: 'tench',", and then an entry a line.
std::optional<Labels> from_dictionary(Labels lines) {
  for (std::string& line : lines) line = std::string(trimmed(line, "{ ", ",} "));
  return by_leading_number(without_blanks(std::move(lines)));
}

/// Keras keeps a WordNet id and a name for each class.
std::string name_in(const SortedJson& entry) {
  const SortedJson& name = entry.is_array() && !entry.empty() ? entry.back() : entry;
  require(name.is_string() || name.is_number(), "its JSON holds a label that is of type {}; give strings, or {}",
          name.type_name(), kRemedy);
  return name.is_string() ? name.get<std::string>() : name.dump();
}

/// A list, or an object from classes to names or from names to classes. A Hugging Face config.json holds one.
LabelFile from_json(const SortedJson& file) {
  const SortedJson& json = file.contains("id2label") ? file["id2label"] : file;
  Labels labels;
  if (json.is_array()) {
    for (const SortedJson& entry : json) labels.push_back(name_in(entry));
    return {labels, labels};
  }
  for (const auto& [key, value] : json.items()) {
    if (!(value.is_number() ? place(labels, value.dump(), key) : place(labels, key, name_in(value))))
      fail("its JSON's entry {} does not pair a label with a class of its own; number the labels, or {}", quote(key),
           kRemedy);
  }
  return {{}, labels};
}

/// A plain list may well start with "[PAD]" or "{".
bool is_meant_as_json(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text = trimmed(text, kSpace);
  return (text.starts_with('[') || text.starts_with('{')) && trimmed(text.substr(1), kSpace).starts_with('"');
}

bool is_background(const std::string& label) {
  return label == "???" || to_lower(label).find("background") != std::string::npos;
}

/// ImageNet's lists come with and without a first "background" class, and so do its models. A first label is also
/// missing where a list counts from 1.
std::optional<Labels> fitted(Labels labels, size_t classes) {
  if (labels.size() == classes + 1 && (labels[0].empty() || is_background(labels[0]))) labels.erase(labels.begin());
  if (labels.size() == 1000 && classes == 1001) labels.insert(labels.begin(), "background");
  return labels.size() == classes ? std::optional(std::move(labels)) : std::nullopt;
}

}  // namespace

size_t LabelFile::count() const { return without_blanks(numbered.value_or(lines)).size(); }

std::optional<Labels> LabelFile::for_classifier(size_t classes) const {
  if (count() == 0) return std::nullopt;
  Labels filled = without_blanks(lines);
  // A line above class 0 is a heading. One above class 1 may be class 0, as in "none", "1 finger", "2 fingers".
  const bool has_heading = numbered && count() < filled.size();
  if (has_heading && numbered->front().empty() && filled.size() == classes) return filled;
  if (auto labels = numbered ? fitted(*numbered, classes) : std::nullopt) return labels;
  if (auto labels = has_heading ? std::nullopt : fitted(filled, classes)) return labels;
  if (!numbered) return lines.size() == classes ? std::optional(lines) : std::nullopt;
  // A list with gaps may lack the last classes too. One that ends far too early is another model's.
  Labels labels = *numbered;
  const bool has_gaps = labels.size() > 1 && std::find(labels.begin() + 1, labels.end(), "") != labels.end();
  if (!has_gaps || labels.size() > classes || 2 * labels.size() < classes) return std::nullopt;
  labels.resize(classes);
  return labels;
}

Labels LabelFile::for_detector() const {
  Labels labels = numbered.value_or(without_blanks(lines));
  if (!labels.empty() && is_background(labels[0])) labels.erase(labels.begin());
  return labels;
}

LabelFile parse_labels(std::string_view content) {
  require(content.size() <= kMostBytes, "it is over {} MiB long; name a file of labels", kMostBytes >> 20U);
  const std::string text = to_utf8(content);
  require(text.find('\0') == std::string::npos, "this is not UTF-8 text; save the labels as that, one a line");
  if (is_meant_as_json(text) || (text.starts_with('[') && SortedJson::accept(text))) {
    const SortedJson json = SortedJson::parse(text, nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
    require(!json.is_discarded(), "it starts as JSON but is not valid; mend it, or {}", kRemedy);
    return from_json(json);
  }

  LabelFile file{split_lines(text), {}};
  const Labels filled = without_blanks(file.lines);
  if (filled.empty()) return file;
  require(std::ranges::count(filled, "item {") == 0, "this is a label map of TensorFlow's Object Detection API; {}",
          kRemedy);
  if (auto table = from_table(filled)) return {{}, std::move(table)};
  file.numbered = filled[0].starts_with('{') ? from_dictionary(filled) : by_leading_number(filled);
  if (!file.numbered) file.numbered = under_heading(filled);
  for (std::string& line : file.lines) line = bare_name(line);
  return file;
}

}  // namespace kiln
