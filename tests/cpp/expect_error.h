// Checks on errors as a user sees them.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "lisse/error.h"

// The message of the `Type` that the expression throws. The expression must be on one line, which the message names.
#define ERROR_HERE(Type, ...) ::lisse::error_at<Type>(__FILE__, __LINE__, [&] { static_cast<void>(__VA_ARGS__); })

namespace lisse {

inline void expect_mentions(const std::string& message, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    EXPECT_NE(message.find(part), std::string::npos) << "no \"" << part << "\" in: " << message;
  }
}

// The message of the `Type` that `action` throws, which must name the file and the line.
template <class Type, class Action>
std::string error_at(const char* file, int line, const Action& action) {
  detail::note_caller({"an earlier line", 1});
  try {
    action();
  } catch (const Type& error) {
    expect_mentions(error.what(), {std::string("at ") + file + ":" + std::to_string(line)});
    return error.what();
  }
  ADD_FAILURE_AT(file, line) << "nothing was thrown";
  return {};
}

}  // namespace lisse
