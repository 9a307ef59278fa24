// The C++ blocks of the manual, among what each page takes for granted. test_docs_cpp.py writes the .inc files.
#include <lisse/lisse.h>

#include <cassert>
#include <iostream>

namespace readme {
#include "README.inc"
}

namespace tutorial {
#include "tutorial.inc"
}

namespace {

using namespace lisse;
using tutorial::loss_of;
using tutorial::Net;

Net new_model() { return {nn::Linear(2, 4, random::key(0)), nn::Linear(4, 2, random::key(1))}; }
Arrays new_data() { return {ones({64, 2}), zeros({64}, int32)}; }

void cpp_page() {
  const auto f = [](const Array& a, const Array& b) { return a + b; };
#include "cpp.inc"
  assert(total == -6 && values == std::vector<float>({3, 6}));
}

void debugging_page() {
  const Array model = ones({3}), batch = ones({3}), x = ones({3});
  const auto step = [](const Array& a, const Array& b) { return a + b; };
  const auto jitted = jit(step);
#include "debugging.inc"
  assert(report.kernels.size() == 1);
}

void export_page() {
  const auto model = [](const Array& image) { return sum(image); };
  const Array batch = ones({1, 28, 28});
#include "export.inc"
  assert(scores.item<float>() == 28 * 28);
}

void files_page() {
  Net model = new_model();
#include "files.inc"
  assert(tensors.contains("hidden.weight"));
}

void generation_page() {
#include "generation.inc"
  assert(tokens.size() == 32);
}

void layers_page() {
  struct Net {
    explicit Net(const Array& key) : linear(2, 4, key) {}
    nn::Linear linear;
    nn::BatchNorm norm{4, {}};
    LISSE_FIELDS(linear, norm);
  };
  const Array key = random::key(0);
#include "layers.inc"
  assert(!tree::leaves(state).empty());
}

void models_page() {
  struct Parts {
    Array encoder, head;
    LISSE_FIELDS(encoder, head);
  };
  const Parts model{ones({2}), ones({2})};
#include "models.inc"
  assert(trainable.encoder.is_null() && frozen.head.is_null());
}

void onnx_page() {
  const Array ids = ones({1, 1}, int64), mask = ids, types = ids;
#include "onnx.inc"
  assert(hidden.item<int>() == 2);
}

void optimizers_page() {
  Array model = ones({1});
  const Array grads = ones({1});
#include "optimizers.inc"
  assert(model.item<float>() < 1);
}

void planning_page() {
  config::set_num_cpu_devices(2);
  const Mesh mesh = make_mesh({2}, {"data"});
  const auto step = [](const Array& weight, const Array& rows) { return weight - mean(rows * weight, 0); };
  const Array state = ones({2}), batch = ones({8, 2});
#include "planning.inc"
  assert(sum(planned(state, batch)).item<float>() == 0);
}

void pretrained_page() {
  const Array ids = ones({1, 3}, int32), mask = ids;
#include "pretrained.inc"
  assert(logits.dtype() == bfloat16);
}

void random_page() {
#include "random.inc"
}

void sharded_training_page() {
  const train::Step step(loss_of, optim::sgd({.learning_rate = 0.1}));
  const Net model = new_model();
#include "sharded-training.inc"
}

void sharding_page() {
#include "sharding.inc"
  assert(both == Sharding(mesh, {"data", "model"}));
}

void training_page() {
  const Net model = new_model();
  const Arrays data = new_data(), held_out = data;
#include "training.inc"
  assert(trainer.state().step.item<int>() == 20);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::map<std::string, void (*)()> pages{
      {"README", readme::main},
      {"tutorial", tutorial::main},
      {"cpp", cpp_page},
      {"debugging", debugging_page},
      {"export", export_page},
      {"files", files_page},
      {"generation", generation_page},
      {"layers", layers_page},
      {"models", models_page},
      {"onnx", onnx_page},
      {"optimizers", optimizers_page},
      {"planning", planning_page},
      {"pretrained", pretrained_page},
      {"random", random_page},
      {"sharded-training", sharded_training_page},
      {"sharding", sharding_page},
      {"training", training_page},
  };
  pages.at(arguments[1])();
}
