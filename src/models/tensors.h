// Where each layer of a model lies in a checkpoint. A family says that once, and the same words serve to read its
// weights, to write them, and to draw new ones.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lisse/nn/linear.h"
#include "lisse/nn/normalization.h"

namespace lisse::models {

// One tensor, as a checkpoint has it.
struct Tensor {
  std::string name;
  Shape shape;
  double mean = 0, deviation = 0;  // of new values
  bool is_transposed = false;      // the model holds its transpose
  bool is_in_head = false;
  bool has_row_per_label = false;
};

// Fills a model's arrays, or takes them away.
class TensorStore {
 public:
  TensorStore() = default;
  TensorStore(const TensorStore&) = delete;
  TensorStore& operator=(const TensorStore&) = delete;
  virtual ~TensorStore() = default;

  // Whether the arrays are there already, to be taken.
  virtual bool is_writing() const { return false; }
  // Whether a checkpoint that is being read has this tensor.
  virtual std::optional<bool> contains(const std::string& /*name*/) const { return {}; }
  virtual void exchange(Array& array, const Tensor& tensor) = 0;
  // A tensor that only transformers needs: it is written, and passed over by a reader.
  virtual void spare(const std::string& /*name*/, const Array& /*array*/) {}
  // Called on each projection and table as soon as it is whole.
  virtual void finish(nn::Linear& /*layer*/) {}
  virtual void finish(nn::Embedding& /*layer*/) {}
};

struct LinearLayout {
  bool has_bias = true;
  bool is_transposed = false;  // stored as [in, out]
  bool has_row_per_label = false;
};

// The tensors whose names start alike. `tensors["h"][3]["attn.c_proj"]` are those of "h.3.attn.c_proj.".
class Tensors {
 public:
  // `deviation` is that of new weights.
  Tensors(TensorStore& store, std::string prefix, double deviation)
      : store_(&store), prefix_(std::move(prefix)), deviation_(deviation) {}

  Tensors operator[](const std::string& name) const;
  Tensors operator[](size_t index) const { return (*this)[std::to_string(index)]; }
  // The same tensors, which a reader with a key may draw.
  Tensors in_head() const;

  // Whether the checkpoint has this tensor, or `otherwise` if none is being read.
  bool has(const std::string& name, bool otherwise) const;
  bool is_writing() const { return store_->is_writing(); }

  // `tensor` is named within these.
  void array(Array& array, Tensor tensor) const;
  void spare(const std::string& name, const Array& array) const { store_->spare(prefix_ + name, array); }
  void linear(nn::Linear& layer, int64_t in, int64_t out, const LinearLayout& layout = {}) const;
  void embedding(nn::Embedding& layer, int64_t count, int64_t size) const;
  void norm(nn::LayerNorm& layer, int64_t size, double eps) const;
  void norm(nn::RMSNorm& layer, int64_t size, double eps) const;
  // In two dimensions.
  void conv(nn::Conv& layer, int64_t in, int64_t out, const Ints& kernel, const Ints& stride, int64_t padding,
            bool has_bias) const;

  // Makes room for parts that are to be filled. Those that are being written must be there.
  template <class Part>
  void repeat(std::vector<Part>& parts, int64_t count) const {
    require_count(parts.size(), count);
    parts.resize(count);
  }
  template <class Part>
  Part& present(std::optional<Part>& part) const {
    require_count(part ? 1 : 0, 1);
    return part ? *part : part.emplace();
  }

 private:
  void require_count(size_t held, int64_t wanted) const;
  void set_eps(double& held, double eps) const;

  TensorStore* store_;
  std::string prefix_;
  double deviation_;
  bool is_in_head_ = false;
};

// New values for a tensor, as the model holds it. They depend on the key and the tensor's name.
Array draw(const Tensor& tensor, const Array& key, DType dtype);

}  // namespace lisse::models
