// The modules of an instant as a tree, with a column for each category.
#include "tools/output/text/explanation.h"
#include "tools/output/text/names.h"

namespace vramtap::tools {
namespace {

struct ModuleRow {
  std::string name;
  size_t indent;
  const ModuleGroup* group;
};

// A module that holds nothing but one submodule shares its row.
std::vector<ModuleRow> rows_for(const std::vector<ModuleGroup>& groups) {
  std::vector<ModuleRow> rows;
  std::vector<size_t> indents;  // by depth
  for (const ModuleGroup& group : groups) {
    indents.resize(group.depth);
    const ModuleGroup* last = rows.empty() ? nullptr : rows.back().group;
    if (last != nullptr && last->depth + 1 == group.depth && last->copies == 1 &&
        last->whole.total() == group.whole.total()) {
      rows.back().name += "." + group.name;
      rows.back().group = &group;
    } else {
      // A number alone says little.
      const std::vector<std::string_view> parts = parts_of_module(group.path);
      const bool is_numbered = parts.size() > 1 && folded_module(group.name) == "*";
      rows.push_back({is_numbered ? format("{}.{}", parts.end()[-2], group.name) : group.name,
                      indents.empty() ? 0 : indents.back() + 1, &group});
    }
    indents.push_back(rows.back().indent);
  }
  return rows;
}

// Keeps the largest, and their parents with them. A layer that is shown apart counts as much as
// its folded siblings together, so that it is not lost among them.
void keep_largest(std::vector<ModuleRow>& rows, size_t top) {
  std::map<std::string, uint64_t> folded;
  for (const ModuleRow& row : rows) {
    uint64_t& most = folded[folded_module(row.group->path)];
    most = std::max(most, row.group->whole.total());
  }
  std::multimap<uint64_t, size_t, std::greater<>> heaviest;
  for (size_t index = 0; index < rows.size(); ++index) {
    heaviest.emplace(folded[folded_module(rows[index].group->path)], index);
  }
  std::vector<bool> is_kept(rows.size());
  for (auto next = heaviest.begin(); next != heaviest.end() && top-- > 0; ++next) {
    is_kept[next->second] = true;
  }
  size_t index = 0;
  std::erase_if(rows, [&](const ModuleRow& /*row*/) { return !is_kept[index++]; });
}

}  // namespace

std::string modules_text(const DeviceReport& device, size_t top) {
  Categories in_modules;
  for (const ModuleGroup& group : device.modules) {
    in_modules += group.own;
  }
  constexpr size_t kMostColumns = 4;
  constexpr uint64_t kLeastColumnOneIn = 100;
  std::vector<CategoryRow> columns = in_modules.largest_first();
  std::erase_if(columns, [&](const CategoryRow& column) {
    return in_modules[column.category] <= in_modules.total() / kLeastColumnOneIn;
  });
  columns.resize(std::min(columns.size(), kMostColumns));
  std::ranges::sort(columns, {}, &CategoryRow::category);

  std::vector<ModuleRow> modules = rows_for(device.modules);
  const size_t count = modules.size();
  keep_largest(modules, rows_to_show(count, top));
  Rows rows = {{"all"}};
  for (const CategoryRow& column : columns) {
    rows.back().emplace_back(column.name);
  }
  const auto add_row = [&](const Categories& bytes, const std::string& name) {
    rows.push_back({bytes_text(bytes.total())});
    for (const CategoryRow& column : columns) {
      rows.back().push_back(bytes[column.category] != 0 ? bytes_text(bytes[column.category]) : "");
    }
    rows.back().push_back(name);
  };
  for (const auto& [name, indent, group] : modules) {
    add_row(group->whole, std::string(2 * indent, ' ') + path_text(name) +
                              (group->copies > 1 ? format("  ({} together)", group->copies) : ""));
  }
  Categories outside = device.categories;
  std::ranges::transform(outside.bytes, in_modules.bytes, outside.bytes.begin(), std::minus());
  if (outside.total() != 0) {
    add_row(outside, "outside all modules");
  }
  return table(rows, std::string(columns.size() + 1, 'r') + 'l') +
         (modules.size() < count
              ? format("  --top shows {} smaller submodules.\n", count - modules.size())
              : "");
}

}  // namespace vramtap::tools
