#include "models/json.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "io/descriptor.h"

namespace lisse::models {
namespace {

constexpr size_t kLongestJson = 64 << 20, kLongestShown = 120;
constexpr int kDeepestJson = 64;

// Copying and printing recurse, so depth is limited before there is a value.
bool is_too_deep(const std::string& text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kDeepestJson; ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == '{' || c == '[')) ++depth;
    if (!in_string && (c == '}' || c == ']')) --depth;
  }
  return depth > kDeepestJson;
}

// Python writes these words for floats that JSON lacks. The parser refuses them, so each is held as a string that
// starts with a null character, and is written back as it came.
constexpr std::string_view kNonFinite[] = {"NaN", "Infinity", "-Infinity"};

std::string string_for(std::string_view word) { return fmt::format("\"\\u0000{}\"", word); }

bool is_non_finite(const nlohmann::json& value) {
  if (!value.is_string()) return false;
  const std::string_view text = value.get_ref<const std::string&>();
  return text.starts_with('\0') && std::ranges::count(kNonFinite, text.substr(1)) > 0;
}

std::string with_words_quoted(std::string_view text) {
  std::string quoted;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = std::ranges::find_if(kNonFinite, [&](std::string_view w) { return text.starts_with(w); });
    if (!in_string && word != std::end(kNonFinite)) {
      text.remove_prefix(word->size());
      const size_t next = text.find_first_not_of(" \t\r\n");
      const bool is_key = next != std::string_view::npos && text[next] == ':';
      quoted += is_key ? std::string(*word) : string_for(*word);
      continue;
    }
    if (text[0] == '"') in_string = !in_string;
    const std::string_view piece = text.substr(0, in_string && text[0] == '\\' ? 2 : 1);
    quoted += piece;
    text.remove_prefix(piece.size());
  }
  return quoted;
}

std::string with_words_bare(std::string text) {
  for (const std::string_view word : kNonFinite) {
    const std::string held = string_for(word);
    std::string bare;
    size_t start = 0;
    for (size_t at = 0; (at = text.find(held, start)) != std::string::npos; start = at + held.size()) {
      bare.append(text, start, at - start).append(word);
    }
    text = bare.append(text, start);
  }
  return text;
}

// In ASCII, so that it can be cut anywhere and holds no control character.
std::string shown(const nlohmann::json& value) {
  const std::string text = with_words_bare(value.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
  return text.size() > kLongestShown ? text.substr(0, kLongestShown) + "..." : text;
}

}  // namespace

Json::Json(std::shared_ptr<const nlohmann::json> value, std::string source, std::string path)
    : value_(std::move(value)), source_(std::move(source)), path_(std::move(path)) {}

Json Json::parse(const std::string& text, const std::string& source) {
  if (is_too_deep(text)) throw ValueError(fmt::format("{} is nested more than {} deep", source, kDeepestJson));
  try {
    auto value = std::make_shared<const nlohmann::json>(nlohmann::json::parse(with_words_quoted(text)));
    if (value->is_object()) return {std::move(value), source, ""};
    throw ValueError(fmt::format("{} must hold a JSON object, but holds {}", source, shown(*value)));
  } catch (const nlohmann::json::exception& error) {
    // The rest of the message quotes the file, which may hold anything.
    const std::string_view what = error.what(), reason = what.substr(what.find("] ") + 2);
    throw ValueError(
        fmt::format("{} is not valid JSON", source),
        {.detail = std::string(reason.substr(0, std::min(reason.find("; last read"), 2 * kLongestShown)))});
  }
}

Json Json::read(const std::string& path) {
  const io::Descriptor file(path, O_RDONLY);
  if (file.size() > kLongestJson) {
    throw FileError(fmt::format("'{}' has {} bytes, and the limit is {}", path, file.size(), kLongestJson));
  }
  return parse(file.read(0, file.size()), fmt::format("'{}'", path));
}

std::string Json::quote(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

Json Json::holding(nlohmann::json value) const {
  return {std::make_shared<const nlohmann::json>(std::move(value)), source_, path_};
}

Json Json::child(const nlohmann::json& value, std::string path) const {
  return {{value_, &value}, source_, std::move(path)};
}

const nlohmann::json& Json::object() const {
  if (!value_->is_object() && !is_null()) fail("but must be an object");
  return *value_;
}

bool Json::is_null() const { return value_->is_null(); }

bool Json::is_list() const { return value_->is_array(); }

bool Json::contains(const std::string& key) const { return object().contains(key); }

Json Json::operator[](const std::string& key) const {
  static const nlohmann::json absent;
  return child(contains(key) ? value_->at(key) : absent, path_.empty() ? key : path_ + "." + key);
}

std::vector<std::string> Json::keys() const {
  std::vector<std::string> keys;
  for (const auto& member : object().items()) keys.push_back(member.key());
  return keys;
}

std::vector<Json> Json::items() const {
  if (!is_list() && !is_null()) fail("but must be a list");
  std::vector<Json> items;
  for (const nlohmann::json& item : *value_) items.push_back(child(item, fmt::format("{}[{}]", path_, items.size())));
  return items;
}

bool Json::flag(bool otherwise) const {
  if (is_null()) return otherwise;
  if (!value_->is_boolean()) fail("but must be true or false");
  return value_->get<bool>();
}

int64_t Json::integer(int64_t least, int64_t most) const {
  const double value = value_->is_number() ? value_->get<double>() : std::nan("");  // 8192.0 will do
  if (value == std::floor(value) && value >= static_cast<double>(least) && value <= static_cast<double>(most)) {
    return static_cast<int64_t>(value);
  }
  fail(fmt::format("but must be an integer from {} to {}", least, most));
}

double Json::number(double least, double most) const {
  const double value = value_->is_number() ? value_->get<double>() : std::nan("");
  if (value >= least && value <= most) return value;
  fail(fmt::format("but must be a number from {} to {}", least, most));
}

double Json::positive() const {
  if (!value_->is_number() || value_->get<double>() <= 0) fail("but must be a positive number");
  return value_->get<double>();
}

std::string Json::text() const {
  if (!value_->is_string() || is_non_finite(*value_)) fail("but must be a string");
  return value_->get<std::string>();
}

Json Json::with(const std::string& key, const std::string& json) const {
  nlohmann::json copy = object();
  copy[key] = nlohmann::json::parse(json);
  return holding(std::move(copy));
}

Json Json::with(const Json& changes) const {
  nlohmann::json copy = object();
  copy.update(changes.object());
  return holding(std::move(copy));
}

Json Json::without(const std::string& key) const {
  nlohmann::json copy = object();
  copy.erase(key);
  return holding(std::move(copy));
}

std::string Json::dump() const { return with_words_bare(value_->dump(2, ' ', true)) + "\n"; }

void Json::fail(std::string_view complaint, const std::string& hint) const {
  const std::string key = shown(path_);
  throw ValueError(fmt::format("{} is {} in {}, {}", key, is_null() ? "missing" : shown(*value_), source_, complaint),
                   {.hint = hint});
}

}  // namespace lisse::models
