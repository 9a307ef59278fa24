// Checks the type and the words of an error from code that knows no line of the user's.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "lisse/error.h"

namespace lisse {

inline ::testing::AssertionResult mentions(const std::string& text, const std::string& words) {
  if (text.find(words) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "\"" << words << "\" is not in: " << text;
}

}  // namespace lisse

#define EXPECT_THROW_SAYING(statement, ErrorType, words) \
  try {                                                  \
    statement;                                           \
    ADD_FAILURE() << #statement " threw nothing";        \
  } catch (const ErrorType& error) {                     \
    EXPECT_TRUE(::lisse::mentions(error.what(), words)); \
  }
