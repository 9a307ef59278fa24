// The JSON of a model's folder. Every fault is an error that names the file and the key.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace lisse::models {

// An immutable value, which knows where it was found. A key that is absent reads as null.
class Json {
 public:
  // The text must be an object. `source` is for messages.
  static Json parse(const std::string& text, const std::string& source);
  static Json read(const std::string& path);
  // `text` as a JSON string.
  static std::string quote(const std::string& text);

  bool is_null() const;
  bool is_list() const;
  bool contains(const std::string& key) const;
  Json operator[](const std::string& key) const;
  // This value, or `other` if it is null.
  Json or_else(const Json& other) const { return is_null() && !other.is_null() ? other : *this; }
  std::vector<std::string> keys() const;
  std::vector<Json> items() const;

  // Those with an `otherwise` give it for null.
  bool flag(bool otherwise) const;
  int64_t integer(int64_t least, int64_t most) const;
  int64_t size() const { return integer(1, INT32_MAX); }
  int64_t size(int64_t otherwise) const { return is_null() ? otherwise : size(); }
  double number(double least, double most) const;
  double positive() const;
  double positive(double otherwise) const { return is_null() ? otherwise : positive(); }
  double probability(double otherwise) const { return is_null() ? otherwise : number(0, 1); }
  std::string text() const;
  std::string text(const std::string& otherwise) const { return is_null() ? otherwise : text(); }

  // A copy of this object with other values, given as JSON, or without a key.
  Json with(const std::string& key, const std::string& json) const;
  Json with(const Json& changes) const;
  Json without(const std::string& key) const;
  // Indented, with the keys in order.
  std::string dump() const;

  // Throws ValueError: "KEY is VALUE in SOURCE, COMPLAINT".
  [[noreturn]] void fail(std::string_view complaint, const std::string& hint = {}) const;
  [[noreturn]] void unimplemented(const std::string& hint = {}) const { fail("which Lisse doesn't implement", hint); }

 private:
  Json(std::shared_ptr<const nlohmann::json> value, std::string source, std::string path);
  Json holding(nlohmann::json value) const;
  Json child(const nlohmann::json& value, std::string path) const;
  const nlohmann::json& object() const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string source_, path_;
};

}  // namespace lisse::models
