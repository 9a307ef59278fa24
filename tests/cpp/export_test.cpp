#include "lisse/export.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "../fuzz/run_exported.h"
#include "expect_throw.h"
#include "export/onnx/writer.h"
#include "export/vocabulary.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "lisse/transforms.h"
#include "small_arrays.h"

namespace lisse {
namespace {

const std::filesystem::path kTests = LISSE_TESTS;

struct Regression {
  Array scale, shift;
  LISSE_FIELDS(scale, shift);
};

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

TEST(Export, AFunctionOfTreesRunsAtEverySize) {
  const auto f = [](const Regression& layer, const Array& x) {
    return Regression{x * layer.scale, lax::reduce_sum(x, {0}) / dim_as_value(x.dim(0)) + layer.shift};
  };
  const Regression layer{vector_of({2}), vector_of({10})};
  const Exported loaded = Exported::deserialize(
      export_function(f, layer, stand_in({float32, symbolic_shape("n", {"n <= 4"})})).serialize());
  EXPECT_EQ(loaded.in_names(), (std::vector<std::string>{"arg0.scale", "arg0.shift", "arg1"}));
  EXPECT_EQ(to_string(loaded.out_avals()[0]), "f32[n]");

  const Regression result = loaded.call_as(layer, layer, vector_of({1, 2, 6}));
  EXPECT_EQ(result.scale.to_vector<float>(), (std::vector<float>{2, 4, 12}));
  EXPECT_EQ(result.shift.item<float>(), 13);
  const std::map<std::string, Array> as_map{{"shift", layer.shift}, {"scale", layer.scale}};
  const auto mean = [&](const Array& x) { return lax::reshape(loaded.call(as_map, x)[1], {}); };
  EXPECT_EQ(grad(mean)(vector_of({1, 2})).to_vector<float>(), (std::vector<float>{0.5, 0.5}));
  EXPECT_THROW_SAYING(loaded.call(layer, vector_of({1, 2, 3, 4, 5})), ShapeError,
                      "n <= 4; n is 5, from axis 0 of arg1");
  EXPECT_THROW_SAYING(loaded.call(layer), TreeError, "arg1");
}

TEST(Export, EveryPrimitiveIsWrittenOrRefusedByName) {
  std::map<std::string, std::set<std::string>> refused;
  for (const PrimitiveEntry& entry : registered_primitives()) {
    const auto attempt = [&](const char* format, const std::function<void(const Exported&)>& write) {
      try {
        write(fuzz::export_example(entry));
      } catch (const ValueError& error) {
        // A function that only checks has no result, which ONNX needs.
        if (mentions(error.what(), "returns no array")) return;
        EXPECT_TRUE(mentions(error.what(), entry.name + " cannot be"));
        refused[format].insert(entry.name);
      }
    };
    attempt("file",
            [](const Exported& e) { EXPECT_EQ(Exported::deserialize(e.serialize()).out_avals(), e.out_avals()); });
    attempt("onnx", [](const Exported& e) { EXPECT_FALSE(encode(exporting::to_onnx(e.state())).empty()); });
    attempt("mlir", [](const Exported& e) { EXPECT_TRUE(mentions(e.mlir_module(), "func.return")); });
  }
  // Only the compiler makes a mix.
  const std::set<std::string> in_files{"mix"}, elsewhere{"eig", "mix"};
  EXPECT_EQ(refused["file"], in_files);
  EXPECT_EQ(refused["onnx"], elsewhere);
  EXPECT_EQ(refused["mlir"], elsewhere);
}

void collect_operations(const Graph& graph, std::set<std::string_view>& names) {
  for (const Node& node : graph.nodes()) {
    names.insert(node.op->name());
    for (const GraphPtr& inner : graphs_of(*node.op)) collect_operations(*inner, names);
  }
}

// test_export_files.py checks what the fixtures compute. An operation that joins the vocabulary needs a new one.
TEST(Export, TheFixturesHoldEveryStoredOperation) {
  std::set<std::string_view> names;
  for (const auto& file : std::filesystem::directory_iterator(kTests / "python/fixtures")) {
    if (file.path().extension() == ".lisse") collect_operations(*Exported::load(file.path()).state().graph, names);
  }
  const Span<std::string_view> vocabulary = exporting::vocabulary();
  EXPECT_EQ(std::vector(names.begin(), names.end()), vocabulary.to_vector());
}

TEST(Export, TheFuzzersCorpusDoesNoHarm) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(kTests / "fuzz/exported")) {
    const bool is_refused = fuzz::run_exported(contents_of(file.path())) == fuzz::Outcome::kRefused;
    EXPECT_EQ(is_refused, file.path().filename().string().starts_with("refused")) << file.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace lisse
