#include "primitives/random_bits.h"

#include "primitives/rules.h"

namespace lisse {
namespace {

using enum ScalarOp;

// An operation on each element of random-number state, from operands of one dtype to results of another.
class WordOperation : public Primitive {
 public:
  WordOperation(DType from, DType to, int results) : from_(from), to_(to), results_(results) {}

  DimRule dims(Types in) const final { return DimRule::broadcasting(in, name(), results_); }
  ElementType element(Types in) const final {
    if (common_element(in, name()).dtype != from_) {
      throw DTypeError(fmt::format("{} needs {} operands, but got {}", name(), from_, describe(in)));
    }
    return {to_};
  }
  std::optional<Batched> batch(Inputs in, const Mask& mapped, Dim /*size*/) const final {
    return batch_broadcasting(*this, in, mapped);
  }
  Lowering lowering() const final { return Lowering::kPointwise; }

 private:
  DType from_, to_;
  int results_;
};

// The block cipher of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
class Threefry final : public WordOperation {
 public:
  Threefry() : WordOperation(uint32, uint32, 2) {}
  std::string_view name() const override { return "threefry2x32"; }
  int cost() const override { return 110; }

  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override {
    constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    constexpr uint32_t kParity = 0x1bd11bda;
    const auto word = [&](uint32_t value) { return loops.literal(value, uint32); };
    const auto add = [&](Expr a, Expr b) { return loops.apply(kAdd, {a, b}); };
    const auto rotate = [&](Expr x, int by) {
      return loops.apply(kOr,
                         {loops.apply(kShiftLeft, {x, word(by)}), loops.apply(kShiftRightLogical, {x, word(32 - by)})});
    };

    Expr schedule[3] = {in[0].load_broadcast(at), in[1].load_broadcast(at)};
    schedule[2] = loops.apply(kXor, {loops.apply(kXor, {schedule[0], schedule[1]}), word(kParity)});
    Expr x = add(in[2].load_broadcast(at), schedule[0]), y = add(in[3].load_broadcast(at), schedule[1]);
    for (int round = 0; round < 20; ++round) {
      x = add(x, y);
      y = loops.apply(kXor, {rotate(y, kRotations[round % 8]), x});
      if (round % 4 != 3) continue;
      const int injection = round / 4 + 1;
      x = add(x, schedule[injection % 3]);
      y = add(y, add(schedule[(injection + 1) % 3], word(injection)));
    }
    return result == 0 ? x : y;
  }
};

class KeyWords final : public WordOperation {
 public:
  KeyWords() : WordOperation(DType::key, uint32, 2) {}
  std::string_view name() const override { return "key_words"; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override {
    return loops.apply(result == 0 ? kReal : kImag, {in[0].load(at)});
  }
};

class MakeKeys final : public WordOperation {
 public:
  MakeKeys() : WordOperation(uint32, DType::key, 1) {}
  std::string_view name() const override { return "make_keys"; }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const override {
    return loops.apply(kComplex, {in[0].load_broadcast(at), in[1].load_broadcast(at)});
  }
};

const RegisterPrimitives kRandomBitsPrimitives({
    {"threefry2x32", [](const Attributes&) { return make_op<Threefry>(); }, 4, "threefry2x32 u32[] u32[] u32[] u32[5]"},
    {"key_words", [](const Attributes&) { return make_op<KeyWords>(); }, 1, "key_words key[3]"},
    {"make_keys", [](const Attributes&) { return make_op<MakeKeys>(); }, 2, "make_keys u32[3] u32[3]"},
});

WordPair as_pair(const Arrays& words) { return {words[0], words[1]}; }

}  // namespace

WordPair threefry2x32(const WordPair& key, const WordPair& counter) {
  return as_pair(make_op<Threefry>()->bind({key.first, key.second, counter.first, counter.second}));
}

WordPair key_words(const Array& keys) { return as_pair(make_op<KeyWords>()->bind({keys})); }

Array make_keys(const WordPair& words) { return make_op<MakeKeys>()->bind_one({words.first, words.second}); }

}  // namespace lisse
