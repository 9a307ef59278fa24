// Exporting a function: to a file that Lisse runs without its source, to ONNX, and to StableHLO.
//
//   const Array images = stand_in({float32, symbolic_shape("batch, 784")});
//   export_function([&](const Array& x) { return vmap(model)(x); }, images).save("model.lisse");
//   const Array logits = Exported::load("model.lisse").call(batch)[0];
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "lisse/detail/tree_function.h"

namespace lisse {

// Reads a shape such as "batch, 3, 2*n". A name stands for any size of at least 1. Constraints, such as "n <= 512",
// are checked on each call.
Shape symbolic_shape(std::string_view text, const std::vector<std::string>& constraints = {});
// An argument for export_function that has a type and no value.
Array stand_in(const ArrayType& type);
// A size as an operand of array functions. It may be symbolic.
Array dim_as_value(Dim size);

struct LibraryOptions {
  std::map<std::string, int64_t> sizes{};  // one for each named size
  std::string name{};                      // of the files, and the prefix of the functions; by default the function's
  std::string target{};                    // "sse", "avx2", "avx512" or "neon"; by default the widest that runs here
};

// A traced function with the arrays that it closed over. It never changes, and may be called from many threads.
class Exported {
 public:
  // These two, and `state`, are for Lisse's own use.
  struct State;
  explicit Exported(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  // Both throw FileError unless the bytes are whole and hold a sound function.
  static Exported deserialize(std::string_view bytes);
  static Exported load(const std::string& path);

  // The name of the function that was exported.
  const std::string& fun_name() const;
  // For each array among the arguments, and among the results. The names are such as "params.weight".
  const std::vector<ArrayType>& in_avals() const;
  const std::vector<ArrayType>& out_avals() const;
  const std::vector<std::string>& in_names() const;
  const std::vector<std::string>& out_names() const;

  // The arrays of the result. Each array of the arguments is found by its path, so a struct serves for a Python dict
  // with the same keys. This composes with jit, grad and vmap.
  template <class... Args>
  Arrays call(const Args&... arguments) const {
    const detail::Flattener in = detail::flatten(std::tuple<detail::Held<Args>...>(arguments...));
    return call_tree(in.structure, in.leaves);
  }
  // The result as a copy of `like`, whose arrays are replaced by those at the same paths.
  template <class Result, class... Args>
  Result call_as(const Result& like, const Args&... arguments) const {
    return detail::with_leaves(like, arranged(detail::flatten(like).structure, call(arguments...)));
  }
  // From the arrays of in_avals() to those of out_avals().
  Arrays call_flat(const Arrays& arguments) const;

  // The bytes of a .lisse file; and the file itself, written atomically.
  std::string serialize() const;
  void save(const std::string& path) const;
  // Named sizes stay named. Past 2 GB, the weights go beside it, in a file whose name has ".data" added.
  void save_onnx(const std::string& path) const;
  // StableHLO, as text. XLA compiles only fixed shapes, so each named size needs a value.
  std::string mlir_module(const std::map<std::string, int64_t>& sizes = {}) const;

  // Writes NAME.h, libNAME.so, libNAME.a and NAME.weights, which need no part of Lisse to run. Gives NAME.
  std::string compile_to(const std::string& folder, const LibraryOptions& options = {}) const;

  const State& state() const { return *state_; }

 private:
  Arrays call_tree(const TreeDef& structure, const Arrays& leaves) const;
  Arrays arranged(const TreeDef& structure, const Arrays& results) const;

  std::shared_ptr<const State> state_;
};

namespace detail {

// `arguments` is the structure of a tuple. `result` is asked for after f has run.
Exported export_leaves(const flat::Function& f, const TreeDef& arguments, const Arrays& leaves,
                       const std::function<TreeDef()>& result);

}  // namespace detail

// Traces f for the types of these arguments, which are trees of arrays or of stand-ins.
template <class F, class... Args>
Exported export_function(const F& f, const Args&... arguments) {
  using Inputs = std::tuple<detail::Held<Args>...>;
  const Inputs inputs(arguments...);
  const detail::Flattener in = detail::flatten(inputs);
  detail::TreeFunction<F, Inputs> function(f, inputs);
  return detail::export_leaves(function.on_leaves(), in.structure, in.leaves,
                               [&]() -> TreeDef { return function.output(); });
}

}  // namespace lisse
