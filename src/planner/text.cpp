// Printing a Plan.

#include "debug/text.h"

#include <algorithm>

#include "base/format.h"
#include "debug/programs.h"
#include "lisse/plan.h"

namespace lisse::sharding {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kMostRows = 12;

// Things that are alike, such as the same weight of every layer.
struct Group {
  Row cells;
  int64_t count = 0, bytes = 0;
  std::string example{};
};

void add(std::vector<Group>& groups, const Row& cells, int64_t count, int64_t bytes, const std::string& example) {
  auto group = std::ranges::find(groups, cells, &Group::cells);
  if (group == groups.end()) group = groups.insert(group, {cells, 0, 0, example});
  group->count += count;
  group->bytes += count * bytes;
}

// The largest groups. `columns` names their cells and their example.
std::string section(const char* heading, std::vector<Group> groups, const Row& columns) {
  if (groups.empty()) return "";
  std::ranges::stable_sort(groups, std::greater(), &Group::bytes);
  std::vector<Row> rows{{"in all", "number"}};
  rows[0].insert(rows[0].end(), columns.begin(), columns.end());
  for (const Group& group : Span(groups).first(std::min(groups.size(), kMostRows))) {
    Row& row = rows.emplace_back(Row{bytes_text(group.bytes), std::to_string(group.count)});
    row.insert(row.end(), group.cells.begin(), group.cells.end());
    row.push_back(group.example);
  }
  return fmt::format(
      "\n{}\n{}{}", heading, table_text(rows, "rrlll"),
      groups.size() > kMostRows ? fmt::format("  and {} smaller kinds\n", groups.size() - kMostRows) : "");
}

}  // namespace

std::string to_string(const Plan& plan) {
  std::vector<Row> candidates{{"strategy", "memory", "time"}};
  for (const auto& [strategy, bytes, seconds] : plan.candidates) {
    candidates.push_back(
        {strategy, (seconds ? "" : "over ") + bytes_text(bytes), seconds ? seconds_text(*seconds) : ""});
  }
  std::vector<Group> arguments, collectives;
  for (size_t i = 0; i < plan.leaves.size(); ++i) {
    const ArrayType& type = plan.leaves[i].type;
    const Sharding& sharding = plan.in_shardings[i];
    add(arguments, {lisse::to_string(type), lisse::to_string(sharding.spec())}, 1,
        ArrayType{type.dtype, sharding.shard_shape(type.shape)}.nbytes(), plan.leaves[i].name);
  }
  for (Report::Collective each : plan.collectives) {
    const int64_t runs = std::exchange(each.runs, 1);
    add(collectives, {bytes_text(each.bytes), collective_text(each)}, runs, each.bytes, lines_text({each.where}));
  }
  return fmt::format("{} on {}: {} on each device ({} of arguments), {} a step ({} waiting)\n\nCandidates\n{}{}{}",
                     plan.strategy, lisse::to_string(plan.mesh), bytes_text(plan.memory_bytes),
                     bytes_text(plan.argument_bytes), seconds_text(plan.seconds), seconds_text(plan.waiting_seconds),
                     table_text(candidates, "lrr"),
                     section("Arguments on one device", arguments, {"type", "spec", "such as"}),
                     section("Collectives of one device", collectives, {"each", "collective", "such as"}));
}

}  // namespace lisse::sharding
