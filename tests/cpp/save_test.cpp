#include "lisse/save.h"

#include <filesystem>

#include "../fuzz/read_anything.h"
#include "expect_error.h"
#include "lisse/optim/transformations.h"
#include "lisse/optim/wrappers.h"
#include "sandbox.h"

namespace lisse {
namespace {

struct Part {
  Array weight;
  std::optional<Array> bias;
  int width = 0;
  LISSE_FIELDS(weight, bias, width);
};

struct Whole {
  std::vector<Part> parts;
  std::map<std::string, Array> extras;
  LISSE_FIELDS(parts, extras);
};

Whole filled_with(float x) {
  const auto vector = [](float value) { return Array::from_vector<float>({value, -value}); };
  return {{{vector(x), vector(2 * x), 3}, {vector(3 * x), std::nullopt, 4}}, {{"a.b", vector(4 * x)}}};
}

TEST(Save, ATreeComesBackUnderItsPaths) {
  const sandbox::TemporaryFolder folder;
  const std::string path = folder / "whole.safetensors";
  save(path, filled_with(1), {{"note", "text"}});

  const io::TensorFile file(path);
  EXPECT_EQ(file.names(), (std::vector<std::string>{"parts.0.weight", "parts.0.bias", "parts.1.weight", "extras.a.b"}));
  EXPECT_EQ(file.metadata(), (io::Metadata{{"note", "text"}}));
  EXPECT_EQ(load(path).at("parts.1.weight").to_vector<float>(), (std::vector<float>{3, -3}));
  const Whole loaded = load(path, filled_with(0));
  EXPECT_EQ(loaded.parts[0].bias->to_vector<float>(), (std::vector<float>{2, -2}));
  EXPECT_EQ(loaded.extras.at("a.b").to_vector<float>(), (std::vector<float>{4, -4}));
  EXPECT_EQ(loaded.parts[1].width, 4);
}

TEST(Save, TheKeysOfAnOptimizersStateAreNamedAsInPython) {
  const sandbox::TemporaryFolder folder;
  const std::string path = folder / "state.safetensors";
  save(path, optim::named_chain({{"smooth", optim::trace(0.9)}}).init(Array::from_vector<float>({1, 2})));
  EXPECT_EQ(io::TensorFile(path).names(), std::vector<std::string>{"smooth.trace"});
}

TEST(Save, AMismatchNamesTheTensorAndTheLine) {
  const sandbox::TemporaryFolder folder;
  const std::string path = folder / "whole.safetensors";
  save(path, filled_with(1));
  Whole other = filled_with(0);
  other.parts[1].bias = other.parts[1].weight;
  expect_mentions(ERROR_HERE(FileError, load(path, other)), {"the file lacks 'parts.1.bias'"});
  EXPECT_EQ(load(path, other, {.strict = false}).parts[1].bias->to_vector<float>(), (std::vector<float>{0, 0}));
  other = filled_with(0);
  other.parts[0].weight = Array::from_vector<int32_t>({1, 2});
  expect_mentions(ERROR_HERE(FileError, load(path, other)), {"'parts.0.weight'", "f32[2]", "i32[2]"});
}

TEST(Save, TheFuzzersCorpusIsReadOrRefused) {
  int sound = 0, damaged = 0;
  for (const auto& entry : std::filesystem::directory_iterator(LISSE_TESTS "/fuzz/corpus")) {
    std::ostringstream bytes;
    bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    const bool is_sound = entry.path().filename().string().starts_with("sound");
    EXPECT_EQ(fuzz::read_anything(bytes.str()), is_sound) << entry.path();
    ++(is_sound ? sound : damaged);
  }
  EXPECT_GT(sound, 0);
  EXPECT_GT(damaged, 0);
}

}  // namespace
}  // namespace lisse
