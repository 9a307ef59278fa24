#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "expect_throw.h"
#include "ir/constant.h"
#include "ir/text.h"
#include "ir/verifier.h"

namespace lisse {
namespace {

constexpr char kEveryForm[] = R"(graph(%0: f32[2*n+1,3], %1: u32[4], %2: bool[2], %3: i64[2]) {
  %4: ~f32[] = constant{value=~f32[](0.5)}
  %5: f32[2*n+1] = call{body=graph(%0: f32[2*n+1,3], %1: ~f32[]) {
    %2: f32[2*n+1,3] = mul %0 %1
    %3: f32[2*n+1] = reduce{op="add", axes=[1]} %2
    return %3
  }} %0 %4
  %6: u32[4], %7: u32[4] = threefry2x32 %1 %1 %1 %1
  check{error="IndexError", summary="\"é\" \\ # {}\n\x09", hint=""} %2 %3
  %8: u32[4] = cumulative{op="add", axis=0, reverse=1} %7
  call{body=graph() {
    return
  }}
  return %5 %8 %5
}
)";

// A graph that returns `op` of its inputs.
Graph graph_of(const Op& op, const std::vector<ArrayType>& operands, Location where = {}) {
  Graph graph;
  ValueIds inputs;
  for (const ArrayType& type : operands) inputs.push_back(graph.add_input(type));
  const ValueIds results = graph.add_node(op, inputs, op->infer(operands), where).outputs;
  graph.set_outputs({results.begin(), results.end()});
  return graph;
}

Op op_of(const char* text) { return parse_example(text).op; }

TEST(GraphText, PrintsWhatItRead) {
  const Graph graph = parse_graph(kEveryForm);
  verify(graph);
  EXPECT_EQ(to_string(graph), kEveryForm);
  EXPECT_EQ(graph.nodes()[3].op->attributes().text("summary"), "\"é\" \\ # {}\n\t");
}

TEST(GraphText, EveryPrimitiveReadsBack) {
  for (const PrimitiveEntry& entry : registered_primitives()) {
    const Example example = parse_example(entry.example);
    const std::string text = to_string(graph_of(example.op, example.operands));
    EXPECT_EQ(to_string(parse_graph(text)), text);
  }
}

TEST(GraphText, SizesThatAreFunctionsReadBack) {
  const std::string text = "graph(%0: f32[floordiv(n+1,2),2*min(floordiv(m,3),n)+1]) {\n  return %0\n}\n";
  EXPECT_EQ(to_string(parse_graph(text)), text);
}

TEST(GraphText, TakesNamesCommentsAndWindowsFiles) {
  const Graph graph = parse_graph(
      "\xef\xbb\xbf# twice\r\ngraph( %x : float32[ 2 ] ) {\r\n\r\n"
      "\t%sum: f32[2] = add %x %x  # %y\r\n  return %sum }");
  EXPECT_EQ(to_string(graph), "graph(%0: f32[2]) {\n  %1: f32[2] = add %0 %0\n  return %1\n}\n");
}

TEST(GraphText, NumbersInputsFirstAndShowsLocations) {
  Graph graph = graph_of(op_of("neg"), {{int8, {}}}, {"model.py", 12});
  graph.set_outputs({graph.outputs()[0], graph.add_input({bool_, {0}})});
  const std::string text = to_string(graph, {.locations = true});
  EXPECT_EQ(text, "graph(%0: i8[], %1: bool[0]) {\n  %2: i8[] = neg %0  # model.py:12\n  return %2 %1\n}\n");
  EXPECT_EQ(to_string(parse_graph(text)), to_string(graph));
}

TEST(GraphText, LiteralsReadAsWritten) {
  for (const std::string literal :
       {"f32[7](0.1,-0,inf,-inf,nan,1e-45,0x7fc00001)", "f64[2](0.1,1.7976931348623157e+308)", "bf16[2](1.5,-inf)",
        "i64[1](-9223372036854775808)", "u64[1](18446744073709551615)", "bool[2](true,false)", "c64[1]((1,-0.25))",
        "key[2]((0,42),(4294967295,1))", "i32[2,0]()"}) {
    const Graph graph = graph_of(op_of(("constant{value=" + literal + "}").c_str()), {});
    EXPECT_TRUE(mentions(to_string(graph), "{value=" + literal + "}"));
  }
  EXPECT_EQ(op_of("constant{value=f32[2](0.1,-3)}")->as<Constant>()->value().to_vector<float>(),
            (std::vector<float>{0.1F, -3}));
}

TEST(GraphText, LiteralsKeepEveryBit) {
  std::mt19937 random(1);
  std::vector<uint8_t> bytes(16 * 1000);
  for (int code = 0; code < kDTypeCount; ++code) {
    const ArrayType type{static_cast<DType>(code), {1000}};
    for (uint8_t& byte : bytes) byte = random() % (type.dtype == bool_ ? 2 : 256);
    const Graph read = parse_graph(to_string(graph_of(make_op<Constant>(Array::from_bytes(type, bytes.data())), {})));
    const Array& value = *constant_of(read, read.outputs()[0]);
    ASSERT_EQ(value.type(), type);
    EXPECT_EQ(std::memcmp(value.data(), bytes.data(), type.nbytes()), 0) << to_string(type);
  }
}

TEST(GraphText, ErrorsNameTheFaultAndItsPlace) {
  const std::pair<const char*, const char*> cases[] = {
      {"%1: f32[2] = nag %0", "line 2, column 14: there is no operation called nag"},
      {"%1: f32[2] = neg %1", "column 18: %1 isn't defined"},
      {"%0: f32[2] = neg %0", "column 1: %0 is defined twice"},
      {"%1: f32[2] = add %0", "add takes 2 operands, but has 1"},
      {"%1: f32[3] = neg %0", "neg gives f32[2], not f32[3]"},
      {"neg %0", "neg gives f32[2], not nothing"},
      {"%1: f33[2] = neg %0", "no dtype called f33"},
      {"%1: f32[-2] = neg %0", "negative size"},
      {"%1: f32[2n] = neg %0", "column 9: cannot read \"2n\""},
      {"%1: f32[2] = neg{fast=1} %0", "neg has no attribute called fast"},
      {"%1: f32[2] = reverse{axes=[0], axes=[]} %0", "axes is given twice"},
      {"%1: f32[2] = reverse %0", "axes"},
      {"%1: f32[] = reduce{op=\"add, axes=[0]} %0", "no closing quote"},
      {"%1: f32[] = reduce{op=\"\\q\", axes=[0]} %0", "the escapes are"},
      {"%1: u8[] = constant{value=u8[](256)}", "256 is not a value of uint8"},
      {"%1: u8[] = constant{value=u8[99999999999](1)}", "has 99999999999 elements, but the list has 1"},
      {"return %0 } }", "expected nothing after the graph, but found '}'"},
  };
  for (const auto& [line, words] : cases) {
    EXPECT_THROW_SAYING(parse_graph(std::string("graph(%0: f32[2]) {\n") + line + "\nreturn\n}"), ValueError, words);
  }
}

TEST(GraphText, NestingHasALimit) {
  const auto nested = [](int depth) {
    std::string opening = "graph() {\n", closing = "return }";
    for (int i = 1; i < depth; ++i) opening += "call{body=graph() {\n", closing += "}\nreturn }";
    return opening + closing;
  };
  EXPECT_EQ(parse_graph(nested(256)).nodes().size(), 1U);
  EXPECT_THROW_SAYING(parse_graph(nested(100'000)), ValueError, "nested only 256 deep");
}

TEST(GraphText, DamagedTextIsRefusedOrWellFormed) {
  std::vector<std::string> texts = {kEveryForm};
  for (const PrimitiveEntry& entry : registered_primitives()) {
    const Example example = parse_example(entry.example);
    if (!example.op->attributes().items().empty()) texts.push_back(to_string(graph_of(example.op, example.operands)));
  }
  for (const std::string& text : texts) {
    for (size_t at = 0; at + 2 < text.size(); ++at) {
      EXPECT_THROW(parse_graph(text.substr(0, at)), ValueError);
      for (const char* replacement : {"", "0", "-7", "9,9", "9223372036854775807", "n", "\xff"}) {
        try {
          verify(parse_graph(std::string(text).replace(at, 1, replacement)));
        } catch (const ValueError& error) {
          ASSERT_TRUE(mentions(error.what(), "cannot read the graph at line"));
        }
      }
    }
  }
}

TEST(Verifier, FindsEachKindOfFault) {
  const ArrayType vector{float32, {2}};
  const auto broken = [&](const ValueIds& inputs, const ArrayType& result, ValueId output) {
    Graph graph;
    graph.add_input(vector);
    graph.add_node(op_of("neg"), inputs, {result}, {"model.py", 12});
    graph.set_outputs({output});
    return graph;
  };
  verify(broken({0}, vector, 1));
  EXPECT_THROW_SAYING(verify(broken({1}, vector, 1)), InternalError, "isn't defined before it\n  at model.py:12");
  EXPECT_THROW_SAYING(verify(broken({-1}, vector, 1)), InternalError, "isn't defined before it");
  EXPECT_THROW_SAYING(verify(broken({}, vector, 1)), InternalError, "neg takes 1 operand, but has 0");
  EXPECT_THROW_SAYING(verify(broken({0}, {int32, {2}}, 1)), InternalError, "neg gives f32[2], not i32[2]");
  EXPECT_THROW_SAYING(verify(broken({0}, vector, 2)), InternalError, "returns a value that isn't defined");
  EXPECT_TRUE(mentions(to_string(broken({7}, vector, 1)), "neg %undefined"));

  const auto body = std::make_shared<const Graph>(broken({1}, vector, 1));
  EXPECT_THROW(verify(graph_of(find_primitive("call")->make({{"body", body}}), {vector})), InternalError);
}

}  // namespace
}  // namespace lisse
