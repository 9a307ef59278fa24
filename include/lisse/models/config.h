// What a model's config.json says.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lisse/location.h"

namespace lisse::models {

struct Settings;

// An immutable, checked config. In a tree it is a static value, and two are equal if their JSON is.
class Config {
 public:
  Config() = default;  // of no model: it can only be assigned to
  // From the text of config.json and, if there is one, of generation_config.json. An unknown architecture, a value
  // that makes no sense, or an option that Lisse doesn't implement is a ValueError that names it.
  explicit Config(const std::string& json, const std::string& generation_json = {}, Caller = {});
  // For Lisse's own use.
  explicit Config(std::shared_ptr<const Settings> settings) : settings_(std::move(settings)) {}

  // All that was read but the dtype, the keys that Lisse has no use for included.
  const std::string& json() const;
  const std::string& generation_json() const;  // or empty

  // These are the same in every family, however its JSON spells them. A size that a family lacks is 0.
  const std::string& architecture() const;  // "GPT2LMHeadModel"
  int64_t vocab_size() const;
  int64_t hidden_size() const;
  int64_t num_layers() const;
  int64_t num_heads() const;
  int64_t num_kv_heads() const;
  int64_t head_size() const;
  int64_t context_length() const;
  // Whether it is a causal language model, and so can generate.
  bool is_causal_lm() const;
  // The tokens that end a text: `eos_token_id`, of the generation config if that has one.
  const std::vector<int32_t>& stop_tokens() const;
  // The names of a classifier's outputs.
  std::vector<std::string> labels() const;

  // For Lisse's own use.
  const Settings& settings() const;

  friend bool operator==(const Config& a, const Config& b);

 private:
  std::shared_ptr<const Settings> settings_;
};

}  // namespace lisse::models
