// What the layer classes of `lisse.nn` call. `new_x` gives the fields of a new layer, and `x` applies one.
#include "nn/layers.h"

#include "flat.h"
#include "layer_fields.h"
#include "nn/paths.h"

namespace lisse::python {
namespace {

using nn::Padding;
using nn::Sizes;
using OptionalSize = std::optional<int64_t>;
using MaybeArray = Field<Array>;

constexpr const char* kNew = "The fields of a new layer.";
constexpr const char* kApplies = "Applies a layer.";
constexpr const char* kLayerCall = "(layer: Any, x: ArrayLike) -> Array";

template <class Layer>
Array apply(const Fields<Layer>& fields, const ArrayLike& x) {
  return fields.layer(x);
}

template <class Layer>
Fields<Layer> fields(Layer layer) {
  return {std::move(layer)};
}

template <class Cell>
Fields<Cell> new_cell(int64_t input_size, int64_t hidden_size, bool use_bias, OptionalDType dtype, const Key& key) {
  return {Cell(input_size, hidden_size, key, {use_bias, dtype})};
}

template <class Norm>
Fields<Norm> new_norm(const Sizes& shape, double eps, bool use_weight, bool use_bias, OptionalDType dtype) {
  return {Norm(shape, {eps, use_weight, use_bias, dtype})};
}

void bind_dense(Scope& m) {
  m.def("new_linear",
        "(in_features: int | str, out_features: int | str, use_bias: bool, dtype: DTypeLike | None, key: ArrayLike) -> "
        "dict[str, Any]",
        kNew, [](Field<int64_t> in, Field<int64_t> out, bool use_bias, OptionalDType dtype, const Key& key) {
          return fields(nn::Linear(in, out, key, {use_bias, dtype}));
        });
  m.def("linear", kLayerCall, kApplies, apply<nn::Linear>);
  m.def("new_lora", "(layer: Any, rank: int, alpha: float | None, key: ArrayLike) -> Any", "A LoRA for a Linear.",
        [](const Fields<nn::Linear>& in, int64_t rank, std::optional<double> alpha, const Key& key) {
          return written(detail::with_lora(in.layer, rank, alpha, key).lora);
        });
  m.def("merged_weight", "(layer: Any) -> Array", "The weight of a Linear, with its LoRA added.",
        [](const Fields<nn::Linear>& in) { return detail::without_lora(in.layer).weight; });
  m.def("require_adapted", "(layers: int) -> None", "Fails if add_lora found nothing.",
        [](int64_t layers) { detail::require_adapted(layers); });
  m.def("new_embedding",
        "(num_embeddings: int, embedding_size: int, dtype: DTypeLike | None, key: ArrayLike) -> dict[str, Any]", kNew,
        [](int64_t count, int64_t size, OptionalDType dtype, const Key& key) {
          return fields(nn::Embedding(count, size, key, dtype));
        });
  m.def("embedding_of", "(weight: ArrayLike) -> dict[str, Any]", kNew,
        [](const Array& weight) { return fields(nn::Embedding(weight)); });
  m.def("embedding", kLayerCall, kApplies, apply<nn::Embedding>);
  m.def("dropout", "(x: ArrayLike, p: ArrayLike, key: ArrayLike | None) -> Array", kApplies,
        [](const ArrayLike& x, const ArrayLike& p, const MaybeArray& key) { return nn::dropout(x, p, key.value); });
  m.def("prelu", kLayerCall, kApplies, apply<nn::PReLU>);
  m.def(
      "new_mlp",
      "(in_size: int | str, out_size: int | str, width_size: int, depth: int, use_bias: bool, use_final_bias: bool, "
      "dtype: DTypeLike | None, scan: bool, key: ArrayLike) -> dict[str, Any]",
      kNew,
      [](Field<int64_t> in, Field<int64_t> out, int64_t width, int64_t depth, bool use_bias, bool use_final_bias,
         OptionalDType dtype, bool scan, const Key& key) {
        return fields(nn::MLP(in, out, width, depth, key,
                              {.use_bias = use_bias, .use_final_bias = use_final_bias, .dtype = dtype, .scan = scan}));
      });
}

void bind_sequence_layers(Scope& m) {
  constexpr const char* kCell =
      "(input_size: int, hidden_size: int, use_bias: bool, dtype: DTypeLike | None, key: ArrayLike) -> dict[str, Any]";
  m.def("new_gru", kCell, kNew, new_cell<nn::GRUCell>);
  m.def("gru", "(layer: Any, input: ArrayLike, hidden: ArrayLike) -> Array", kApplies,
        [](const Fields<nn::GRUCell>& in, const Array& x, const Array& hidden) { return in.layer(x, hidden); });
  m.def("new_lstm", kCell, kNew, new_cell<nn::LSTMCell>);
  m.def("lstm", "(layer: Any, input: ArrayLike, hidden: tuple[ArrayLike, ArrayLike]) -> tuple[Array, Array]", kApplies,
        [](const Fields<nn::LSTMCell>& in, const Array& x, const std::pair<Array, Array>& hidden) {
          return in.layer(x, hidden);
        });
  m.def("new_multihead",
        "(num_heads: int, query_size: int, sizes: Sequence[int | None], biases: Sequence[bool], dropout_p: float, "
        "inference: bool, dtype: DTypeLike | None, key: ArrayLike) -> dict[str, Any]",
        kNew,
        [](int64_t heads, int64_t query_size, const std::vector<OptionalSize>& sizes, const std::vector<bool>& biases,
           double p, bool inference, OptionalDType dtype, const Key& key) {
          const nn::MultiheadOptions options{sizes.at(0),  sizes.at(1),  sizes.at(2),  sizes.at(3),  sizes.at(4),
                                             biases.at(0), biases.at(1), biases.at(2), biases.at(3), p,
                                             inference,    dtype,        sizes.at(5)};
          return fields(nn::MultiheadAttention(heads, query_size, key, options));
        });
  m.def(
      "attend",
      "(query: ArrayLike, key_: ArrayLike, value: ArrayLike, num_heads: int, num_kv_heads: int, dropout_p: ArrayLike, "
      "mask: ArrayLike | None, is_causal: bool, key: ArrayLike | None, process_heads: Any) -> Array",
      "All of MultiheadAttention between its projections.",
      [](const Array& query, const Array& key, const Array& value, int64_t heads, int64_t kv_heads, const ArrayLike& p,
         const MaybeArray& mask, bool is_causal, const MaybeArray& dropout_key, nb::handle process) {
        nn::AttendOptions options{mask.value, is_causal, dropout_key.value};
        if (!process.is_none()) {
          options.process_heads = [process](const Array& q, const Array& k, const Array& v) {
            const nb::object result = process(wrap(q), wrap(k), wrap(v));
            const Arrays arrays = to_arrays(result);
            if (arrays.size() != 3) throw WrongType("three arrays from process_heads", result);
            return nn::Heads(arrays[0], arrays[1], arrays[2]);
          };
        }
        return nn::attend(query, key, value, heads, kv_heads, p, options);
      });
  m.def("new_rotary", "(embedding_size: int, theta: float, dtype: DTypeLike | None) -> dict[str, Any]", kNew,
        [](int64_t size, double theta, OptionalDType dtype) {
          return fields(nn::RotaryPositionalEmbedding(size, theta, dtype));
        });
  m.def("rotary", "(layer: Any, x: ArrayLike, offset: ArrayLike) -> Array", kApplies,
        [](const Fields<nn::RotaryPositionalEmbedding>& in, const Array& x, const Array& offset) {
          return in.layer.starting_at(offset, x);
        });
}

void bind_spatial(Scope& m) {
  m.def("new_conv",
        "(num_spatial_dims: int, in_channels: int, out_channels: int, kernel_size: Any, stride: Any, padding: Any, "
        "output_padding: Any, dilation: Any, groups: int, use_bias: bool, padding_mode: str, dtype: DTypeLike | None, "
        "key: ArrayLike) -> dict[str, Any]",
        "The fields of a new Conv or, given an output_padding, of a ConvTranspose.",
        [](int64_t axes, int64_t in, int64_t out, const Sizes& kernel, const Sizes& stride, const Padding& padding,
           const std::optional<Sizes>& extra, const Sizes& dilation, int64_t groups, bool use_bias,
           Field<nn::PaddingMode> mode, OptionalDType dtype, const Key& key) {
          if (!extra) {
            return fields_of(
                nn::Conv(axes, in, out, kernel, key, {stride, padding, dilation, groups, use_bias, mode, dtype}));
          }
          return fields_of(nn::ConvTranspose(axes, in, out, kernel, key,
                                             {stride, padding, *extra, dilation, groups, use_bias, mode, dtype}));
        });
  m.def("conv", kLayerCall, kApplies, apply<nn::Conv>);
  m.def("conv_transpose", kLayerCall, kApplies, apply<nn::ConvTranspose>);
  m.def("new_pool",
        "(num_spatial_dims: int, kernel_size: Any, stride: Any, padding: Any, use_ceil: bool) -> dict[str, Any]", kNew,
        [](int64_t axes, const Sizes& kernel, const Sizes& stride, const Padding& padding, bool use_ceil) {
          return fields(nn::Pool({}, axes, kernel, {stride, padding, use_ceil}));
        });
  m.def("pool", "(layer: Any, x: ArrayLike, is_max: bool) -> Array", kApplies,
        [](Fields<nn::Pool> in, const Array& x, bool is_max) {
          in.layer.operation = is_max ? nn::Pooling::kMax : nn::Pooling::kMean;
          return in.layer(x);
        });
  m.def("pool_windows", "(layer: Any, x: ArrayLike) -> tuple[Any, Any, Any]", "The sizes, strides and padding.",
        [](const Fields<nn::Pool>& in, const Array& x) {
          const lax::WindowOptions windows = in.layer.windows(x);
          return std::tuple(windows.window, windows.strides, written(windows.padding));
        });
  m.def("new_adaptive_pool", "(target_shape: Any, num_spatial_dims: int) -> dict[str, Any]", kNew,
        [](const Sizes& target, int64_t axes) { return fields(nn::AdaptivePool(target, axes, {})); });
  m.def("adaptive_pool", "(x: ArrayLike, target_shape: Sequence[int], reduce: Callable[[Array], Array]) -> Array",
        kApplies, [](const Array& x, const Ints& target, nb::handle reduce) {
          return nn::adaptive_pool(x, target, [&](const Array& runs) { return to_array(reduce(wrap(runs))); });
        });
}

void bind_norms(Scope& m) {
  constexpr const char* kNorm =
      "(shape: Any, eps: float, use_weight: bool, use_bias: bool, dtype: DTypeLike | None) -> dict[str, Any]";
  m.def("new_layer_norm", kNorm, kNew, new_norm<nn::LayerNorm>);
  m.def("layer_norm", kLayerCall, kApplies, apply<nn::LayerNorm>);
  m.def("new_rms_norm", kNorm, kNew, new_norm<nn::RMSNorm>);
  m.def("rms_norm", kLayerCall, kApplies, apply<nn::RMSNorm>);
  m.def("new_group_norm",
        "(groups: int, channels: int | None, eps: float, channelwise_affine: bool, dtype: DTypeLike | None) -> "
        "dict[str, Any]",
        kNew, [](int64_t groups, OptionalSize channels, double eps, bool affine, OptionalDType dtype) {
          return fields(nn::GroupNorm(groups, channels, {eps, affine, dtype}));
        });
  m.def("group_norm", "(layer: Any, x: ArrayLike, batch_ndim: int) -> Array", kApplies,
        [](const Fields<nn::GroupNorm>& in, const Array& x, int64_t batch_ndim) { return in.layer(x, batch_ndim); });
  m.def("new_batch_norm",
        "(input_size: int, eps: float, channelwise_affine: bool, momentum: float, inference: bool, "
        "dtype: DTypeLike | None, mode: str) -> dict[str, Any]",
        kNew,
        [](int64_t size, double eps, bool affine, double momentum, bool inference, OptionalDType dtype,
           Field<nn::BatchNormMode> mode) {
          return fields(nn::BatchNorm(size, {}, {eps, affine, momentum, inference, dtype, mode}));
        });
  m.def("batch_norm",
        "(layer: Any, x: ArrayLike, progress: Array, moments: tuple[Array, Array], axis_names: Sequence[str], "
        "batch_ndim: int) -> tuple[Array, Array, tuple[Array, Array]]",
        "The result, and the next progress and moments.",
        [](Fields<nn::BatchNorm> in, const Array& x, const Array& progress, const std::pair<Array, Array>& moments,
           const std::vector<std::string>& names, int64_t batch_ndim) {
          in.layer.axis_name = names;
          nn::RunningStatistics running{progress, moments.first, moments.second};
          const Array y = nn::batch_norm(in.layer, x, running, batch_ndim);
          return std::tuple(y, running.progress, std::pair(running.mean, running.variance));
        });
  m.def("weight_lengths", "(weight: ArrayLike, axis: int | None) -> Array", "For WeightNorm.", detail::weight_lengths);
  m.def("with_lengths", "(weight: ArrayLike, lengths: ArrayLike, axis: int | None) -> Array", "For WeightNorm.",
        detail::with_lengths);
  m.def("singular_vectors", "(weight: ArrayLike, eps: float, key: ArrayLike) -> list[Array]", "For SpectralNorm.",
        detail::singular_vectors);
  m.def("over_singular_value",
        "(weight: ArrayLike, vectors: Sequence[Array], rounds: int, eps: float) -> tuple[Array, list[Array]]",
        "For SpectralNorm.", detail::over_singular_value);
}

void bind_models(Scope& m) {
  using Scale = Fields<nn::LossScale>;
  m.def("match_paths", "(pattern: str, paths: Sequence[str]) -> list[bool]", "Which paths match.", match_paths);
  m.def("summary_table", "(paths: Sequence[str], types: Sequence[Any], depth: int | None) -> str", "For summary.",
        summary_table);
  m.def("floats_as", "(arrays: Sequence[ArrayLike], dtype: DTypeLike) -> list[Array]", "Casts the floats among them.",
        detail::floats_as);
  m.def("all_finite", "(arrays: Sequence[ArrayLike]) -> Array", "Whether they are all finite.", detail::all_finite);
  m.def("new_loss_scale", "(value: float, period: int, factor: float) -> dict[str, Any]", kNew,
        [](double value, int64_t period, double factor) { return fields(nn::LossScale(value, period, factor)); });
  m.def("loss_scale_for", "(precision: Any) -> Any", "The LossScale that suits a Precision.",
        [](const Fields<nn::Precision>& in) { return written(in.layer.loss_scale()); });
  m.def("scale", "(scale: Any, loss: ArrayLike) -> Array", "For LossScale.",
        [](const Scale& in, const ArrayLike& loss) { return in.layer.scale(loss); });
  m.def("unscale", "(scale: Any, gradients: Sequence[ArrayLike]) -> list[Array]", "For LossScale.",
        [](const Scale& in, const Arrays& gradients) { return in.layer.unscale(gradients); });
  m.def("adjust", "(scale: Any, is_finite: ArrayLike) -> dict[str, Any]", "For LossScale.",
        [](const Scale& in, const ArrayLike& is_finite) { return fields(in.layer.adjust(is_finite)); });
}

const Registration layers_names("layers", [](Scope& m) {
  bind_dense(m);
  bind_sequence_layers(m);
  bind_spatial(m);
  bind_norms(m);
  bind_models(m);
});

}  // namespace
}  // namespace lisse::python
