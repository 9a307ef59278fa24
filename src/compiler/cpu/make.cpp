#include "compiler/cpu/make.h"

#include "base/error.h"

namespace lisse::cpu {
namespace {

struct Recipe final : Step {
  explicit Recipe(std::string text) : bytes(std::move(text)) {}
  void run(std::byte* const* /*data*/) const override { ensure(false, "a recipe is never run"); }
  void operator()(std::byte* const* data) const { run(data); }

  std::string bytes;
};

template <class Functor>
bool write_if_held(RecipeWriter& writer, const recipes::Routine& routine) {
  const auto* functor = routine.target<Functor>();
  if (functor == nullptr) return false;
  std::tuple arguments(*functor);
  writer.call<recipes::as_routine<Functor>>(arguments);
  return true;
}

bool write_functor(RecipeWriter& writer, const recipes::Routine& routine) {
  return write_if_held<CheckRoutine>(writer, routine) || write_if_held<AssertRoutine>(writer, routine) ||
         write_if_held<SortRoutine>(writer, routine);
}

}  // namespace

void RecipeWriter::bytes(void* data, size_t size) { recipe_.append(static_cast<const char*>(data), size); }

// Zero stands for none.
void RecipeWriter::code(Code& code) {
  size_t number = code == nullptr ? 0 : *static_cast<const size_t*>(code.get()) + 1;
  recipes::transfer(*this, number);
}

void RecipeWriter::buffer(Buffer& buffer) {
  size_t number = AheadOfTime::current()->number_of(buffer);
  recipes::transfer(*this, number);
}

void RecipeWriter::step(std::unique_ptr<const Step>& step) {
  const auto* recipe = dynamic_cast<const Recipe*>(step.get());
  ensure(recipe != nullptr, "every step is made by cpu::make");
  recipe_ += recipe->bytes;
}

void RecipeWriter::routine(recipes::Routine& routine) {
  if (const auto* recipe = routine.target<Recipe>()) {
    recipe_ += recipe->bytes;
  } else {
    ensure(write_functor(*this, routine), "a routine has a recipe");
  }
}

std::unique_ptr<Step> RecipeWriter::as_step() const { return std::make_unique<Recipe>(recipe_); }
recipes::Routine RecipeWriter::as_routine() const { return Recipe(recipe_); }

bool has_recipe(const recipes::Routine& routine) {
  RecipeWriter unused;
  return routine.target<Recipe>() != nullptr || write_functor(unused, routine);
}

}  // namespace lisse::cpu
