// Calling a model: its inputs are checked and laid out, its family's base runs, and its head makes the outputs.
#include "base/format.h"
#include "ir/sharded.h"
#include "lisse/indexing.h"
#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "lisse/random.h"
#include "models/batch.h"
#include "numpy/common.h"

namespace lisse::models {
namespace {

// The arguments of one call, with one batch axis.
struct Call {
  Array values, positions, token_types, key;
  Batch batch;
  Shape leading;  // the batch axes, as they were given
  bool wants_all = false;
  LISSE_FIELDS(values, positions, token_types, key, batch, leading, wants_all);
};

bool takes_pictures(const Settings& s) { return s.num_channels > 0; }

// Whether an output depends on the state of each text's first token.
bool pools_first(const Settings& s, const Head& head, bool wants_all) {
  const bool is_first_output = s.task == Task::kSequence || s.task == Task::kChoice || s.task == Task::kNextSentence;
  return !s.family->is_causal && (is_first_output || (wants_all && head.pooler));
}

// ---- Inputs

// The first `count` axes of x become one.
Array with_one_batch_axis(const Array& x, int64_t count) {
  const Shape leading(x.shape().begin(), x.shape().begin() + count), own(x.shape().begin() + count, x.shape().end());
  return lax::reshape(x, joined({element_count(leading)}, own));
}

Call picture_call(const Settings& s, const Array& pictures, const CallOptions& options) {
  if (!options.attention_mask.is_null() || !options.token_type_ids.is_null() || !options.position_ids.is_null()) {
    throw ValueError(
        fmt::format("{} takes pictures, and no attention_mask, token_type_ids or position_ids", s.architecture));
  }
  if (!is_floating(pictures.dtype())) {
    throw DTypeError(fmt::format("{} needs pictures of floats, but got {}", s.architecture, pictures.type()),
                     {.hint = "scale and normalise them as the model's preprocessor_config.json says"});
  }
  const bool is_sized = !s.image_size.empty();
  if (pictures.ndim() < 3 || pictures.dim(-3) != s.num_channels ||
      (is_sized && (pictures.dim(-2) != s.image_size[0] || pictures.dim(-1) != s.image_size[1]))) {
    const std::string sides = is_sized ? fmt::format("{}, {}", s.image_size[0], s.image_size[1]) : "height, width";
    throw ShapeError(fmt::format("{} needs pictures of shape [..., {}, {}], but got {}", s.architecture, s.num_channels,
                                 sides, pictures.type()));
  }
  Call call;
  call.values = with_one_batch_axis(pictures, pictures.ndim() - 3);
  call.leading = {pictures.shape().begin(), pictures.shape().end() - 3};
  return call;
}

void require_tokens(const Settings& s, const Array& ids, const CallOptions& options) {
  require_integer(ids, s.architecture, "its token ids");
  if (ids.ndim() == 0 || ids.dim(-1) == 0) {
    throw ShapeError(
        fmt::format("{} needs one or more token ids, of shape [..., length], but got {}", s.architecture, ids.type()));
  }
  const Dim length = ids.dim(-1);
  const bool learns_positions = s.rope.frequencies.empty();
  if (learns_positions && options.position_ids.is_null() && length.is_static() && length.value() > s.context_length) {
    throw ShapeError(fmt::format("{} has {} positions, but got {} tokens", s.architecture, s.context_length, length));
  }
  if (const Array& mask = options.attention_mask; !mask.is_null() && mask.shape() != ids.shape()) {
    throw ShapeError(
        fmt::format("attention_mask is {}, but must have the shape of the token ids, {}", mask.type(), ids.shape()));
  }
  if (!options.token_type_ids.is_null() && s.num_token_types == 0 && s.family != &kGpt2) {
    throw ValueError(fmt::format("{} takes no token_type_ids", s.architecture));
  }
}

Call text_call(const Model& model, const Array& ids, const CallOptions& options, bool wants_all) {
  const Settings& s = model.config.settings();
  require_tokens(s, ids, options);
  const auto like_ids = [&](const Array& x, const char* name) {
    if (x.is_null()) return x;
    require_integer(x, s.architecture, name);
    if (broadcasts_to(x.shape(), ids.shape())) return with_one_batch_axis(broadcast_to(x, ids.shape()), ids.ndim() - 1);
    throw ShapeError(fmt::format("{} is {}, but the token ids are {}", name, x.type(), ids.type()));
  };
  Call call;
  call.values = with_one_batch_axis(ids, ids.ndim() - 1);
  call.positions = like_ids(options.position_ids, "position_ids");
  call.token_types = like_ids(options.token_type_ids, "token_type_ids");
  call.leading = {ids.shape().begin(), ids.shape().end() - 1};
  // Packing a batch that is split among devices would bring all of it to each.
  const Array& mask = options.attention_mask;
  const bool may_pack = !mask.is_null() && !any_sharded({ids, mask});
  call.batch = batch_of(mask, call.values.shape(), may_pack, pools_first(s, model.head, wants_all));
  return call;
}

// ---- Heads

template <class Part>
const Part& needed(const std::optional<Part>& part, const Settings& s, const char* name) {
  if (!part) throw ValueError(fmt::format("{} needs head.{}, but this one has none", s.architecture, name));
  return *part;
}

// A decoder has seen the whole text only at its last token, before any padding.
Array last_columns(const Settings& s, const Call& call) {
  Array columns = lax::broadcasted_iota(int32, call.values.shape(), 1);
  if (const Array is_token = call.batch.is_token(); !is_token.is_null()) columns = where(is_token, columns, 0);
  if (s.pad_token) columns = where(cast(call.values, {int32}) != *s.pad_token, columns, 0);
  return max(columns, 1);
}

// One vector for each example.
Array pooled(const Model& model, const Call& call, const Array& hidden) {
  const Settings& s = model.config.settings();
  if (s.family == &kResNet) return mean(hidden, {2, 3});
  if (s.family->is_causal) return call.batch.pick(hidden, last_columns(s, call));
  const Array first = call.batch.is_packed() ? call.batch.pick(hidden, lax::full({call.values.dim(0)}, 0, int32))
                                             : hidden[{Slice{}, 0}];
  return model.head.pooler ? s.pooler_activation((*model.head.pooler)(first)) : first;
}

io::NamedArrays head_outputs(const Model& model, const Call& call, const Array& hidden, Pass& pass) {
  const Settings& s = model.config.settings();
  const Head& head = model.head;
  const Batch& batch = call.batch;
  const auto classify = [&](const Array& x) { return needed(head.output, s, "output")(pass.drop(x, s.dropout.head)); };
  switch (s.task) {
    case Task::kBare: break;
    case Task::kCausalLm:
    case Task::kMaskedLm: return {{"logits", batch.unpack(vocabulary_logits(model, hidden))}};
    case Task::kPreTraining:
      return {{"prediction_logits", batch.unpack(vocabulary_logits(model, hidden))},
              {"seq_relationship_logits", needed(head.next_sentence, s, "next_sentence")(pooled(model, call, hidden))}};
    case Task::kImage:
      if (s.num_labels == 0 && !head.output) return {{"logits", pooled(model, call, hidden)}};
      [[fallthrough]];
    case Task::kNextSentence:
    case Task::kSequence: return {{"logits", classify(pooled(model, call, hidden))}};
    case Task::kChoice: return {{"logits", squeeze(classify(pooled(model, call, hidden)), -1)}};
    case Task::kToken: return {{"logits", batch.unpack(classify(hidden))}};
    case Task::kSpan: {
      const Array both = batch.unpack(classify(hidden));
      return {{"start_logits", both[{ellipsis, 0}]}, {"end_logits", both[{ellipsis, 1}]}};
    }
  }
  return {};
}

// ---- The whole

DType picture_dtype(const Base& base, const Array& pictures) {
  const auto* vit = std::get_if<Vit>(&base);
  const auto* resnet = std::get_if<ResNet>(&base);
  const Array weight = vit != nullptr ? vit->patches.weight : resnet != nullptr ? resnet->stem.conv.weight : Array();
  return (weight.is_null() ? pictures : weight).dtype();
}

Inputs inputs_of(const Model& model, const Call& call) {
  const Array& values = call.values;
  if (takes_pictures(model.config.settings())) return {cast(values, {picture_dtype(model.base, values)})};
  const Array positions = call.positions.is_null() ? lax::broadcasted_iota(int32, values.shape(), 1) : call.positions;
  return {call.batch.pack(values), call.batch.pack(positions), call.batch.pack(call.token_types)};
}

io::NamedArrays run(const Model& model, const Call& call) {
  const Settings& s = model.config.settings();
  const auto key = [&](int part) { return call.key.is_null() ? call.key : random::fold_in(call.key, part); };
  Pass pass(call.batch.attention(s, key(0)), key(1));
  const Array hidden = s.family->forward(model.base, s, inputs_of(model, call), pass);

  io::NamedArrays outputs = head_outputs(model, call, hidden, pass);
  outputs.emplace_back("last_hidden_state", call.batch.unpack(hidden));
  if (s.task == Task::kBare && (model.head.pooler || s.family == &kResNet)) {
    const Array vectors = pooled(model, call, hidden);
    outputs.emplace_back("pooler_output", s.family == &kResNet ? expand_dims(vectors, {2, 3}) : vectors);
  }
  if (!call.wants_all) outputs.resize(1);
  for (auto& [name, x] : outputs) x = lax::reshape(x, joined(call.leading, {x.shape().begin() + 1, x.shape().end()}));
  return outputs;
}

io::NamedArrays call_model(const Model& model, const Array& inputs, const CallOptions& options, bool wants_all) {
  const Settings& s = model.config.settings();
  Call call = takes_pictures(s) ? picture_call(s, inputs, options) : text_call(model, inputs, options, wants_all);
  call.wants_all = wants_all;
  const DropoutRates& rates = s.dropout;
  if (!model.inference &&
      rates.embeddings + rates.attention_weights + rates.attention_output + rates.mlp_output + rates.head > 0) {
    call.key = options.key;
    if (call.key.is_null()) {
      throw ValueError(fmt::format("{} needs a key for its dropout while it is training", s.architecture),
                       {.hint = "pass a key, or turn dropout off with nn.inference_mode(model)"});
    }
  }
  static const auto& compiled = *new auto(jit(&run, {.name = "model"}));
  return compiled(model, call);
}

const nn::Embedding& token_table(const Model& model) {
  if (const auto* gpt = std::get_if<Gpt2>(&model.base)) return gpt->tokens;
  if (const auto* llama = std::get_if<Llama>(&model.base)) return llama->tokens;
  return base_as<Bert>(model.base, model.config.settings()).tokens;
}

}  // namespace

Array hidden_states(const Model& model, const Array& tokens, const Array& positions, const Attend& attend) {
  const Settings& s = model.config.settings();
  Pass pass(attend);
  return s.family->forward(model.base, s, {tokens, positions}, pass);
}

Array vocabulary_logits(const Model& model, const Array& hidden) {
  const Head& head = model.head;
  Array x = head.transform ? model.config.settings().activation((*head.transform)(hidden)) : hidden;
  if (head.norm) x = (*head.norm)(x);
  x = head.output ? (*head.output)(x) : unembed(token_table(model), x);
  return head.bias.is_null() ? x : x + head.bias;
}

Array Model::operator()(const ArrayLike& inputs, const CallOptions& options) const {
  return call_model(*this, inputs, options, false)[0].second;
}

io::NamedArrays Model::outputs(const ArrayLike& inputs, const CallOptions& options) const {
  return call_model(*this, inputs, options, true);
}

}  // namespace lisse::models
