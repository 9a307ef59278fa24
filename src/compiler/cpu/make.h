// Making a step, or ahead of time its recipe.
#pragma once

#include "compiler/cpu/ahead_of_time.h"
#include "runtime/recipes.h"

namespace lisse::cpu {

class RecipeWriter final : public recipes::Channel {
 public:
  void bytes(void* data, size_t size) override;
  void code(Code& code) override;
  void buffer(Buffer& buffer) override;
  void step(std::unique_ptr<const Step>& step) override;
  void routine(recipes::Routine& routine) override;

  template <auto Maker, size_t Number = 0>
  void call(decltype(recipes::arguments_of(Maker))& arguments) {
    constexpr auto kCandidate = std::get<Number>(recipes::kMakers);
    if constexpr (std::is_same_v<Tag<kCandidate>, Tag<Maker>>) {
      recipe_.push_back(Number);
      std::apply([&](auto&... each) { recipes::transfer_each(*this, each...); }, arguments);
    } else {
      call<Maker, Number + 1>(arguments);
    }
  }

  const std::string& recipe() const { return recipe_; }
  // These hold the recipe, and can't be run.
  std::unique_ptr<Step> as_step() const;
  recipes::Routine as_routine() const;

 private:
  template <auto>
  struct Tag {};

  std::string recipe_;
};

bool has_recipe(const recipes::Routine& routine);

// Maker(arguments...), for one of recipes::kMakers.
template <auto Maker, class... Arguments>
auto make(Arguments&&... arguments) {
  using Result = decltype(Maker(std::forward<Arguments>(arguments)...));
  if (AheadOfTime::current() == nullptr) return Maker(std::forward<Arguments>(arguments)...);
  decltype(recipes::arguments_of(Maker)) held(std::forward<Arguments>(arguments)...);
  RecipeWriter writer;
  writer.call<Maker>(held);
  if constexpr (std::is_same_v<Result, ControlStep>) {
    ControlStep step = std::apply(Maker, held);  // for the memory that it needs
    step.routine = writer.as_routine();
    return step;
  } else if constexpr (std::is_same_v<Result, recipes::Routine>) {
    return writer.as_routine();
  } else {
    return writer.as_step();
  }
}

}  // namespace lisse::cpu
