// The requests of an engine, and which of their tokens each step takes.
#include <algorithm>
#include <deque>
#include <mutex>

#include "base/context.h"
#include "base/format.h"
#include "base/integers.h"
#include "generate/forward.h"
#include "generate/sampler.h"
#include "ir/sharded.h"
#include "lisse/generate.h"
#include "runtime/thread_pool.h"

namespace lisse::generate {
namespace {

// Enough rows to keep the multipliers busy, and few enough that the texts beside a long prompt don't stall.
constexpr int64_t kChunkRows = 128;
constexpr int64_t kMostRequests = 4096;

struct Request {
  int64_t number;
  std::vector<int32_t> tokens;  // the prompt, and what has followed it
  int64_t most_length;
  std::vector<int32_t> stop_tokens;
  Sampler sampler;
  int64_t slot = -1, cached = 0;
  bool is_over = false;

  int64_t unread() const { return std::ssize(tokens) - cached; }
};
using Requests = std::vector<std::shared_ptr<Request>>;

const models::Model& checked(const models::Model& model) {
  if (!model.config.is_causal_lm()) {
    throw ValueError(fmt::format("an Engine needs a causal language model, but got {}", model.config.architecture()));
  }
  const Arrays leaves = tree::leaves(model);
  for (const Array& leaf : leaves) {
    if (leaf.is_tracer()) throw ValueError("an Engine needs a model whose weights are known, but these are traced");
    if (leaf.dtype() == float64 || is_complex(leaf.dtype()))
      throw DTypeError(fmt::format("an Engine computes in float32, but the model has a weight of {}", leaf.type()));
  }
  if (any_sharded(leaves)) {
    throw ValueError("an Engine needs a model that is on one device, but this one is sharded",
                     {.hint = "it uses all the cores by itself"});
  }
  return model;
}

int64_t checked(const char* option, int64_t value, int64_t most, const char* why) {
  if (value >= 1 && value <= most) return value;
  throw ValueError(fmt::format("{} must be from 1 to {}{}, but is {}", option, most, why, value));
}

[[noreturn]] void throw_not_finite(const std::vector<int64_t>& requests) {
  throw ValueError(fmt::format("the model's logits are not finite for the requests {}, which have ended",
                               Ints(requests.begin(), requests.end())),
                   {.hint = "a weight may be NaN, or float16 may have too small a range for this model"});
}

// Each text that is being continued has one row. Prompts share the rest, the oldest first.
Batch batch_of(const Requests& requests, Requests& taken) {
  Batch batch;
  const auto is_continuing = [](const auto& request) { return request->unread() == 1; };
  const int64_t continuing = std::ranges::count_if(requests, is_continuing);
  int64_t spare = round_up(continuing + kChunkRows / 2, kChunkRows) - continuing;
  for (const auto& request : requests) {
    const int64_t count = is_continuing(request) ? 1 : std::min(request->unread(), spare);
    if (count == 0) continue;
    if (!is_continuing(request)) spare -= count;
    const int64_t output_row = count == request->unread() ? batch.outputs++ : -1;
    batch.segments.push_back({request->slot, request->cached, count, 0, output_row});
    taken.push_back(request);
  }
  int64_t rows = batch.outputs;
  for (Segment& segment : batch.segments)
    segment.first_row = std::exchange(rows, rows + segment.count - (segment.output_row >= 0 ? 1 : 0));
  batch.tokens.resize(rows);
  batch.positions.resize(rows);
  for (size_t i = 0; i < taken.size(); ++i) {
    const Segment& segment = batch.segments[i];
    for (int64_t token = 0; token < segment.count; ++token) {
      batch.tokens[segment.row(token)] = taken[i]->tokens[segment.position + token];
      batch.positions[segment.row(token)] = static_cast<int32_t>(segment.position + token);
    }
  }
  return batch;
}

}  // namespace

// `stepping_` guards the model's cache and the requests' progress. `lists_` guards the rest, and is held only briefly.
class Engine::State {
 public:
  State(const models::Model& model, const EngineOptions& options)
      : vocabulary_size(checked(model).config.vocab_size()),
        context(checked("context", options.context.value_or(model.config.context_length()),
                        model.config.context_length(), ", which is the model's")),
        max_requests_(checked("max_requests", options.max_requests, kMostRequests, "")),
        forward_(model, context, std::max<int64_t>(max_requests_, 2)) {}

  int64_t running() const {
    const std::lock_guard lock(lists_);
    return std::min(std::ssize(requests_), max_requests_);
  }
  int64_t waiting() const {
    const std::lock_guard lock(lists_);
    return std::max<int64_t>(std::ssize(requests_) - max_requests_, 0);
  }

  int64_t submit(std::vector<int32_t> tokens, const Options& options) {
    const int64_t length = std::ssize(tokens);
    if (length == 0) throw ValueError("a request needs at least one token to continue from");
    if (options.max_tokens < 1)
      throw ValueError(fmt::format("max_tokens must be 1 or more, but is {}", options.max_tokens));
    if (options.max_tokens > context - length) {
      throw ValueError(fmt::format("a prompt of {} tokens and max_tokens of {} don't fit in the context of {}", length,
                                   options.max_tokens, context));
    }
    require_known(tokens, "the prompt");
    require_known(options.stop_tokens, "stop_tokens");
    auto request = std::make_shared<Request>(
        Request{0, std::move(tokens), length + options.max_tokens, options.stop_tokens, Sampler(options)});
    const std::lock_guard lock(lists_);
    request->number = submitted_++;
    requests_.push_back(std::move(request));
    return requests_.back()->number;
  }

  void cancel(int64_t number) {
    {
      const std::lock_guard lock(lists_);
      if (const auto found = find(number); found != requests_.end()) end(found);
      std::erase_if(events_, [&](const Event& event) { return event.request == number; });
      std::erase(failed_, number);
    }
    if (const std::unique_lock idle(stepping_, std::try_to_lock); idle) release_slots();
  }

  std::vector<Event> step() {
    const BlockingScope blocking;
    const std::lock_guard stepping(stepping_);
    advance();
    const std::lock_guard lock(lists_);
    if (!failed_.empty()) throw_not_finite(std::exchange(failed_, {}));
    return std::exchange(events_, {});
  }

  std::optional<Event> next(int64_t number) {
    const BlockingScope blocking;
    while (true) {
      const std::lock_guard stepping(stepping_);
      {
        const std::lock_guard lock(lists_);
        if (const auto found = std::ranges::find(events_, number, &Event::request); found != events_.end()) {
          const Event event = *found;
          events_.erase(found);
          return event;
        }
        if (std::erase(failed_, number) > 0) throw_not_finite({number});
        if (find(number) == requests_.end()) return std::nullopt;
      }
      poll_interrupt();
      advance();
    }
  }

  const int64_t vocabulary_size, context;

 private:
  using Queue = std::deque<std::shared_ptr<Request>>;

  void require_known(const std::vector<int32_t>& tokens, const char* where) const {
    for (const int32_t token : tokens) {
      if (token >= 0 && token < vocabulary_size) continue;
      throw ValueError(
          fmt::format("{} has the token {}, but the model's are 0 to {}", where, token, vocabulary_size - 1));
    }
  }

  Queue::iterator find(int64_t number) {
    return std::ranges::find_if(requests_, [&](const auto& request) { return request->number == number; });
  }

  void end(const Queue::iterator& request) {
    (*request)->is_over = true;
    requests_.erase(request);
  }

  void release_slots() {
    const std::lock_guard lock(lists_);
    std::erase_if(seated_, [&](const auto& request) {
      if (request->is_over) forward_.cache().release_slot(request->slot);
      return request->is_over;
    });
  }

  void seat_requests() {
    release_slots();
    const std::lock_guard lock(lists_);
    for (size_t i = 0; i < requests_.size() && std::ssize(seated_) < max_requests_; ++i) {
      if (requests_[i]->slot >= 0) continue;
      requests_[i]->slot = forward_.cache().take_slot();
      seated_.push_back(requests_[i]);
    }
  }

  // No request has moved on if the model throws, as it does on an interrupt, so the step can be run again.
  void advance() {
    seat_requests();
    if (seated_.empty()) return;
    Requests taken;
    const Batch batch = batch_of(seated_, taken);
    const Array logits = forward_.run(batch);
    const auto* rows = static_cast<const float*>(logits.data());
    std::vector<std::optional<Sampler::Choice>> choices(taken.size());
    parallel_for(std::ssize(taken), [&](int64_t i) {
      if (const int64_t row = batch.segments[i].output_row; row >= 0)
        choices[i] = taken[i]->sampler.choose(rows + row * vocabulary_size, vocabulary_size, forward_.code());
    });
    for (size_t i = 0; i < taken.size(); ++i) {
      taken[i]->cached += batch.segments[i].count;
      if (batch.segments[i].output_row >= 0) record(*taken[i], choices[i]);
    }
    release_slots();
  }

  void record(Request& request, const std::optional<Sampler::Choice>& choice) {
    const std::lock_guard lock(lists_);
    if (request.is_over) return;
    if (choice) {
      request.tokens.push_back(choice->token);
      const Finish finish = std::ranges::count(request.stop_tokens, choice->token) > 0 ? Finish::kStop
                            : std::ssize(request.tokens) == request.most_length        ? Finish::kLength
                                                                                       : Finish::kNone;
      events_.push_back({request.number, choice->token, choice->log_probability, finish});
      if (finish == Finish::kNone) return;
    } else {
      failed_.push_back(request.number);
    }
    end(find(request.number));
  }

  const int64_t max_requests_;
  std::mutex stepping_;
  Forward forward_;
  Requests seated_;  // those that have a slot

  mutable std::mutex lists_;
  Queue requests_;               // those that haven't ended, the oldest first
  std::vector<Event> events_;    // that nobody has been given yet
  std::vector<int64_t> failed_;  // likewise, the requests whose logits weren't finite
  int64_t submitted_ = 0;
};

Engine::Engine(const models::Model& model, const EngineOptions& options, Caller /*caller*/)
    : state_(std::make_unique<State>(model, options)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

int64_t Engine::context() const { return state_->context; }
int64_t Engine::vocabulary_size() const { return state_->vocabulary_size; }
int64_t Engine::running() const { return state_->running(); }
int64_t Engine::waiting() const { return state_->waiting(); }

int64_t Engine::submit(std::vector<int32_t> tokens, const Options& options, Caller /*caller*/) {
  return state_->submit(std::move(tokens), options);
}

void Engine::cancel(int64_t request) { state_->cancel(request); }

std::vector<Event> Engine::step(Caller /*caller*/) { return state_->step(); }

std::optional<Event> Engine::next(int64_t request, Caller /*caller*/) { return state_->next(request); }

std::vector<int32_t> Engine::generate(std::vector<int32_t> tokens, const Options& options, Caller /*caller*/) {
  const int64_t request = state_->submit(std::move(tokens), options);
  std::vector<int32_t> generated;
  try {
    while (const std::optional<Event> event = state_->next(request)) generated.push_back(event->token);
  } catch (...) {
    state_->cancel(request);
    throw;
  }
  return generated;
}

}  // namespace lisse::generate
