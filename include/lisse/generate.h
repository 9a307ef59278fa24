// Continuing texts with a causal language model, on token ids.
//
//   generate::Engine engine(models::from_pretrained("gpt2/"));
//   const std::vector<int32_t> tokens = engine.generate(prompt, {.max_tokens = 64});
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lisse/models.h"

namespace lisse::generate {

// How one text is continued. Penalties apply first, then the temperature, top_k and top_p, in that order.
struct Options {
  int64_t max_tokens = 0;          // must be given
  double temperature = 0;          // 0 takes the likeliest token; any other needs a key
  std::optional<int64_t> top_k{};  // only so many of the likeliest tokens are drawn from
  double top_p = 1;                // and of those, only the fewest that have this much of the probability
  Array key{};
  std::vector<int32_t> stop_tokens{};
  // Taken from a token's logit for each time that it has been generated, and once if it has been at all.
  double frequency_penalty = 0, presence_penalty = 0;
};

enum class Finish : uint8_t { kNone, kStop, kLength };

// One new token. A stop token is reported too.
struct Event {
  int64_t request = 0;
  int32_t token = 0;
  double log_probability = 0;  // by the model's own logits, whatever the options
  Finish finish = Finish::kNone;
};

struct EngineOptions {
  int64_t max_requests = 8;          // that run together; further ones wait their turn
  std::optional<int64_t> context{};  // the most tokens in a prompt and its continuation; by default the model's
};

// Runs many requests in one batch, which they join and leave between steps. Each gets the tokens that it would get
// alone. Any thread may call any method; only those that run the model wait for one another.
class Engine {
 public:
  explicit Engine(const models::Model& model, const EngineOptions& options = {}, Caller = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  // The most tokens in a prompt and its continuation.
  int64_t context() const;
  int64_t vocabulary_size() const;
  // How many requests have a place in the batch, and how many are waiting for one.
  int64_t running() const;
  int64_t waiting() const;

  // Gives the request's number. Throws ValueError if it is bad or too long.
  int64_t submit(std::vector<int32_t> tokens, const Options& options, Caller = {});
  // No later step reports the request. One that has ended is left alone.
  void cancel(int64_t request);
  // Runs the model once. A running request gets one token, unless its prompt is still being read.
  std::vector<Event> step(Caller = {});

  // Steps until the request has an event, or else has ended. Those of other requests are kept for them, or for `step`.
  std::optional<Event> next(int64_t request, Caller = {});
  // The new tokens of one request, with the stop token if it met one.
  std::vector<int32_t> generate(std::vector<int32_t> tokens, const Options& options, Caller = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

// The model in a folder that `lisse train` wrote. Its tokens are bytes.
models::Model load_trained(const std::string& folder, Caller = {});

}  // namespace lisse::generate
