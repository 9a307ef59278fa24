// Batches of examples, in an order that follows from a seed alone.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "lisse/mesh.h"
#include "lisse/tree.h"

namespace lisse::train {

struct LoaderOptions {
  int64_t batch_size = 0;
  bool shuffle = true;  // in a new order each epoch
  int64_t seed = 0;
  std::optional<bool> drop_last{};  // whether an epoch's last batch is left out if it is short; by default, `shuffle`
  bool prefetch = true;             // makes the next batch on another thread
  // Of each array of a batch. Every process then reads only the examples that its own devices hold.
  std::optional<Sharding> sharding{};
};

}  // namespace lisse::train

namespace lisse::detail {

// Which examples make up each batch. Positions count batches, on through all epochs.
class BatchOrder {
 public:
  BatchOrder(int64_t count, const train::LoaderOptions& options);

  int64_t batches() const { return batches_; }  // in an epoch
  Ints rows(int64_t position) const;
  std::string describe() const;

  const train::LoaderOptions& options() const { return options_; }
  BatchOrder with_sharding(std::optional<Sharding> sharding) const;
  // Those of the rows that this process's devices hold.
  Ints own_rows(int64_t position) const;
  // An array of the whole batch, from that of own_rows.
  Array spread(int64_t position, const Array& own) const;

 private:
  int64_t size_of(int64_t position) const;

  int64_t count_, batches_ = 0;
  train::LoaderOptions options_;
};

// The length that the arrays' first axes share.
int64_t count_examples(const std::vector<ArrayType>& types, const std::function<std::string(size_t)>& path);
// Copies on the calling thread, and so leaves the pool to the step that runs meanwhile.
Array take_rows(const Array& array, const Ints& rows);

// Gives make(position), and starts on the next position.
class Prefetcher {
 public:
  Prefetcher(std::function<std::any(int64_t)> make, bool enabled);
  std::any operator()(int64_t position);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lisse::detail

namespace lisse::train {

// An endless sequence of batches. All its state is its position, so a run resumes from that one number.
template <class Batch>
class Loader {
 public:
  // From a tree of arrays whose first axes count the examples.
  Loader(const Batch& data, const LoaderOptions& options, Caller = {})
      : Loader(count_of(data), rows_of(data), options, {nullptr}) {}

  // From a function that makes the batch of some of `count` examples. It is called on one thread at a time.
  Loader(int64_t count, std::function<Batch(const Ints& rows)> fetch, const LoaderOptions& options, Caller = {})
      : order_(count, options), fetch_(std::move(fetch)), batches_(prefetcher()) {}

  int64_t size() const { return order_.batches(); }  // the batches in an epoch
  int64_t position() const { return position_; }     // the batches given so far
  void seek(int64_t position) { position_ = position; }

  // As in LoaderOptions.
  const std::optional<Sharding>& sharding() const { return order_.options().sharding; }
  void set_sharding(std::optional<Sharding> sharding) {
    order_ = order_.with_sharding(std::move(sharding));
    batches_ = prefetcher();
  }

  // The batch at any position; and the one at this loader's, which then advances.
  Batch batch(int64_t position, Caller = {}) { return std::any_cast<Batch>(batches_(position)); }
  Batch next(Caller = {}) {
    Batch result = batch(position_, {nullptr});
    ++position_;
    return result;
  }

 private:
  template <class Step, class Model>
  friend class Trainer;

  static int64_t count_of(const Batch& data) {
    const detail::Flattener flat = detail::flatten(data);
    std::vector<ArrayType> types;
    for (const Array& leaf : flat.leaves) types.push_back(leaf.type());
    return detail::count_examples(types, [&](size_t leaf) { return flat.structure.path_to_leaf(leaf); });
  }
  static std::function<Batch(const Ints&)> rows_of(const Batch& data) {
    return [data](const Ints& rows) {
      Arrays leaves = tree::leaves(data);
      for (Array& leaf : leaves) leaf = detail::take_rows(leaf, rows);
      return detail::with_leaves(data, leaves);
    };
  }

  detail::Prefetcher prefetcher() const {
    const auto make = [order = order_, fetch = fetch_](int64_t position) {
      Batch own = fetch(order.own_rows(position));
      if (!order.options().sharding) return std::any(std::move(own));
      Arrays leaves = tree::leaves(own);
      for (Array& leaf : leaves) leaf = order.spread(position, leaf);
      return std::any(Batch(detail::with_leaves(own, leaves)));
    };
    return {make, order_.options().prefetch};
  }

  detail::BatchOrder order_;
  std::function<Batch(const Ints&)> fetch_;
  detail::Prefetcher batches_;
  int64_t position_ = 0;
};

}  // namespace lisse::train
