#include "base/error.h"

#include "base/context.h"
#include "base/scopes.h"

namespace lisse {
namespace {

std::string place_of(Location where) {
  const ScopedLine line = unpack(where);
  std::string text = to_string(where);
  if (!line.scope.empty()) text.append(", in ").append(line.scope);
  return line.is_backward ? text + ", in the backward pass" : text;
}

std::string compose(const std::string& summary, const ErrorNotes& notes) {
  std::string text = summary;
  if (!notes.detail.empty()) text += "\n  " + notes.detail;
  const Location where = notes.where.file != nullptr ? notes.where : current_location();
  if (where.file != nullptr) text += "\n  at " + place_of(where) + describe_transforms();
  if (!notes.hint.empty()) text += "\n  hint: " + notes.hint;
  return text;
}

}  // namespace

const char* name_of(ErrorKind kind) {
  static constexpr const char* kNames[] = {"ValueError",         "ShapeError",   "DTypeError", "IndexError",
                                           "OverflowError",      "MemoryError",  "TreeError",  "ConcretizationError",
                                           "EscapedTracerError", "DonatedError", "FileError",  "InternalError"};
  return kNames[static_cast<int>(kind)];
}

Error::Error(ErrorKind kind, const std::string& summary, const ErrorNotes& notes)
    : std::runtime_error(compose(summary, notes)), kind_(kind) {}

void throw_error(ErrorKind kind, const std::string& summary, const ErrorNotes& notes) {
  switch (kind) {
    case ErrorKind::kValue: throw ValueError(summary, notes);
    case ErrorKind::kShape: throw ShapeError(summary, notes);
    case ErrorKind::kDType: throw DTypeError(summary, notes);
    case ErrorKind::kIndex: throw IndexError(summary, notes);
    case ErrorKind::kOverflow: throw OverflowError(summary, notes);
    case ErrorKind::kMemory: throw MemoryError(summary, notes);
    case ErrorKind::kTree: throw TreeError(summary, notes);
    case ErrorKind::kConcretization: throw ConcretizationError(summary, notes);
    case ErrorKind::kEscapedTracer: throw EscapedTracerError(summary, notes);
    case ErrorKind::kDonated: throw DonatedError(summary, notes);
    case ErrorKind::kFile: throw FileError(summary, notes);
    case ErrorKind::kInternal: break;
  }
  throw InternalError(summary, notes);
}

void throw_broken_invariant(const char* invariant) {
  throw InternalError(std::string("Lisse expected that ") + invariant,
                      {.hint = "this is a defect in Lisse; please report it with the program that met it"});
}

}  // namespace lisse
