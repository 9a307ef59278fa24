#include "lisse/tree.h"

#include <gtest/gtest.h>

#include <limits>
#include <map>

#include "expect_error.h"
#include "lisse/operators.h"
#include "small_arrays.h"

namespace lisse {
namespace {

Floats leaf_values(const Arrays& leaves) {
  Floats values;
  for (const Array& leaf : leaves) values.push_back(leaf.item<float>());
  return values;
}

enum class Activation : uint8_t { kRelu, kGelu };

struct Layer {
  Array weight;
  std::optional<Array> bias;
  Activation activation = Activation::kRelu;
  LISSE_FIELDS(weight, bias, activation);
};

struct Model {
  std::vector<Layer> layers;
  std::map<std::string, Array> tables;
  std::string name;
  LISSE_FIELDS(layers, tables, name);
};

Model make_model() {
  return {{{number(1), number(2)}, {number(3), std::nullopt, Activation::kGelu}},
          {{"z", number(5)}, {"a", number(4)}},
          "tiny"};
}

// Stands for a type of another library's, with no default constructor.
struct Pose {
  Pose(Array position, int frame) : position(std::move(position)), frame(frame) {}
  Array position;
  int frame;
};

struct Branch {
  Array value;
  std::vector<Branch> children;
  LISSE_FIELDS(value, children);
};

}  // namespace

template <>
struct tree::Container<Pose> {
  static constexpr const char* kNames = "position, frame";
  static void for_each_child(auto& pose, auto& visit) {
    visit(pose.position);
    visit(pose.frame);
  }
};

namespace {

TEST(Tree, ListsLeavesDepthFirstAndMapsByKey) {
  EXPECT_EQ(leaf_values(tree::leaves(make_model())), (Floats{1, 2, 3, 4, 5}));
  const auto nested = std::tuple{std::pair{number(1), 7}, std::array{number(2), number(3)}, "text"};
  EXPECT_EQ(leaf_values(tree::leaves(nested)), (Floats{1, 2, 3}));
  EXPECT_EQ(leaf_values(tree::leaves(Branch{number(1), {{number(2), {{number(3), {}}}}}})), (Floats{1, 2, 3}));
  EXPECT_TRUE(tree::leaves(std::tuple{1.5, std::vector<bool>{true}, Array()}).empty());
}

TEST(Tree, PrintsItsStructureAndPaths) {
  const auto structure = tree::structure(make_model());
  EXPECT_EQ(to_string(structure),
            "Model{layers=[Layer{weight=*, bias=optional(*), activation=0}, "
            "Layer{weight=*, bias=nullopt, activation=1}], tables={\"a\": *, \"z\": *}, name=\"tiny\"}");
  EXPECT_EQ(structure.path_to_leaf(1), ".layers[0].bias");
  EXPECT_EQ(structure.path_to_leaf(4), ".tables[\"z\"]");
  EXPECT_EQ(to_string(tree::structure(std::tuple{0.1F, bfloat16, Shape{2, 3}, Array()})),
            "(0.1, bfloat16, [2,3], null)");
}

TEST(Tree, UnflattenKeepsStaticValues) {
  const auto [leaves, structure] = tree::flatten(make_model());
  const Model reversed = tree::unflatten(structure, {leaves.rbegin(), leaves.rend()});
  EXPECT_EQ(leaf_values(tree::leaves(reversed)), (Floats{5, 4, 3, 2, 1}));
  EXPECT_EQ(reversed.name, "tiny");
  EXPECT_EQ(reversed.layers[1].activation, Activation::kGelu);
  EXPECT_FALSE(reversed.layers[1].bias.has_value());
}

TEST(Tree, UnflattenCountsItsLeaves) {
  const auto structure = tree::structure(make_model());
  const Arrays one{number(1)};
  const std::string message = ERROR_HERE(TreeError, tree::unflatten(structure, one));
  expect_mentions(message, {"5 leaves", "got 1"});
}

TEST(Tree, StaticValuesCompareByTypeAndValue) {
  const auto same = [](const auto& a, const auto& b) {
    const TreeDef left = tree::structure(a), right = tree::structure(b);
    return left == right && left.hash() == right.hash();
  };
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr int64_t kLarge = int64_t{1} << 60;
  EXPECT_TRUE(same(1, 1));
  EXPECT_TRUE(same(kNan, kNan));
  EXPECT_TRUE(same("abc", std::string("abc").c_str()));
  EXPECT_TRUE(same(Shape{2}, Shape{2}));
  EXPECT_TRUE(same(number, &number));
  EXPECT_FALSE(tree::structure(1) == tree::structure(true));
  EXPECT_FALSE(tree::structure(1) == tree::structure(1.0));
  EXPECT_FALSE(tree::structure(0.0) == tree::structure(-0.0));
  EXPECT_FALSE(tree::structure(-kLarge) == tree::structure(1 - kLarge));
  EXPECT_FALSE(tree::structure(Shape{2}) == tree::structure(Shape{3}));
}

TEST(Tree, MapsOverSeveralTrees) {
  const Model model = make_model();
  const Model squares = tree::map([](const auto& x) { return x * x; }, model);
  const Model sums =
      tree::map([](const Array& a, const Array& b, const Array& c) { return a + b + c; }, model, squares, model);
  EXPECT_EQ(leaf_values(tree::leaves(sums)), (Floats{3, 8, 15, 24, 35}));
  EXPECT_EQ(tree::map([](const Array& x) { return -x; }, number(2)).item<float>(), -2);
}

TEST(Tree, MapsARegisteredType) {
  const Pose doubled = tree::map([](const Array& x) { return 2 * x; }, Pose(number(4), 9));
  EXPECT_EQ(doubled.position.item<float>(), 8);
  EXPECT_EQ(to_string(tree::structure(doubled)), "Pose{position=*, frame=9}");
}

TEST(Tree, AMismatchNamesThePathAndTheLine) {
  const auto message_for = [](void (*change)(Model&)) {
    Model a = make_model(), b = a;
    change(b);
    const auto add = [](const Array& x, const Array& y) { return x + y; };
    return ERROR_HERE(TreeError, tree::map(add, a, b));
  };
  expect_mentions(message_for([](Model& m) { m.layers[0].bias.reset(); }), {".layers[0].bias", "nullopt"});
  expect_mentions(message_for([](Model& m) { m.layers[1].weight = {}; }), {".layers[1].weight", "null"});
  expect_mentions(message_for([](Model& m) { m.layers.pop_back(); }), {"differ at .layers\n"});
  expect_mentions(message_for([](Model& m) { m.name = "big"; }), {".name", "\"tiny\"", "\"big\""});
  expect_mentions(message_for([](Model& m) { m.tables = {{"a", number(0)}, {"y", number(0)}}; }), {".tables", "\"y\""});
}

TEST(Tree, Reduces) {
  const auto append_digit = [](const Array& total, const Array& x) { return 10 * total + x; };
  EXPECT_EQ(tree::reduce(append_digit, make_model()).item<float>(), 12345);
  EXPECT_EQ(tree::reduce(append_digit, make_model(), 9).item<float>(), 912345);
  EXPECT_EQ(tree::reduce(append_digit, Arrays{}, 9).item<int>(), 9);
  EXPECT_EQ(tree::reduce([](int64_t count, const Array& x) { return count + x.size().value(); }, make_model(), 0), 5);
  const std::string message = ERROR_HERE(TreeError, tree::reduce(append_digit, Arrays{}));
  expect_mentions(message, {"initial value"});
}

}  // namespace
}  // namespace lisse
