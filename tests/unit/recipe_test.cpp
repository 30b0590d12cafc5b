#include <gtest/gtest.h>

#include <cstdlib>

#include "base/text.hpp"
#include "recipe/megatron_arguments.hpp"
#include "recipe/resolve.hpp"
#include "recipe/values.hpp"

namespace corpuscat {
namespace {

constexpr Range kAny{0, UINT64_MAX};

TEST(Values, CountsReadAsPeopleWriteThem) {
  const std::vector<std::pair<const char*, u64>> cases = {
      {"0", 0},
      {"4096", 4096},
      {"1_000", 1000},
      {"2T", 2'000'000'000'000},
      {"1.5e12", 1'500'000'000'000},
      {"300B", 300'000'000'000},
      {"2.5 m", 2'500'000},
      {"1e+3", 1000},
      {"10.0", 10},
      {"9007199254740993", 9'007'199'254'740'993}};
  for (const auto& [text, value] : cases) EXPECT_EQ(parse_count(text, kAny), value) << text;
  for (const char* text : {"", "-1", "1.5", "T", "1e", "1e999", "0x10", "nan", "2TT", "1,000",
                           "18446744073709551616"}) {
    EXPECT_THROW(parse_count(text, kAny), BadValue) << text;
  }
  EXPECT_THROW(parse_count("0", {1, 5}), BadValue);
  EXPECT_THROW(parse_count("5", {1, 5}), BadValue);
}

TEST(Values, SizesAreInPowersOfTwo) {
  for (const char* text : {"8G", "8g", "8GiB", "8 GB", "8192M"})
    EXPECT_EQ(parse_bytes(text, 0), u64{8} << 30) << text;
  EXPECT_EQ(parse_bytes("30%", 1000), 300);
  for (const char* text : {"", "0", "-1G", "G", "infG", "nan"})
    EXPECT_THROW(parse_bytes(text, 1000), BadValue) << text;
}

TEST(Values, WeightsAreFiniteAndNotNegative) {
  EXPECT_EQ(parse_weight("30%"), 0.3);
  EXPECT_EQ(parse_weight("+1e-3"), 0.001);
  for (const char* text : {"-0.1", "nan", ".NaN", "inf", ".inf", "1e999", "", "0,5"})
    EXPECT_THROW(parse_weight(text), BadValue) << text;
}

TEST(Values, VariablesExpand) {
  setenv("CORPUSCAT_TEST_ROOT", "/a b", 1);
  EXPECT_EQ(expand_variables("$CORPUSCAT_TEST_ROOT/${CORPUSCAT_TEST_ROOT}x/$$5/$"),
            "/a b//a bx/$5/$");
  EXPECT_THROW(expand_variables("$CORPUSCAT_TEST_UNSET"), BadValue);
  EXPECT_THROW(expand_variables("${CORPUSCAT_TEST_ROOT"), BadValue);
}

TEST(Names, AreAsShortAsTheyCanBe) {
  const std::vector<std::string> expected = {"web", "a/text", "b/text", "web#2", "/text"};
  EXPECT_EQ(short_names({"/d/web", "/d/a/text", "/d/b/text", "/d/web", "/text"}), expected);
}

TEST(Schedule, CountsOneEvaluationMoreThanIntervalsFit) {
  const std::array<u64, 3> expected = {2500 * u64{8}, 3 * u64{10} * 8, 10 * u64{8}};
  EXPECT_EQ((Schedule{2500 * u64{8}, 8, 10, 1000}.samples()), expected);
}

TEST(Text, FloatsAreSpelledAsInPython) {
  const std::vector<std::pair<double, const char*>> cases = {
      {1, "1.0"},         {0.0001, "0.0001"},
      {0.00001, "1e-05"}, {1e15, "1000000000000000.0"},
      {1e16, "1e+16"},    {0.8 + 0.15, "0.9500000000000001"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(float_repr(value), text);
}

}  // namespace
}  // namespace corpuscat
