#include "sim/translator/ptx.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gpupeer::sim {
namespace {

std::string without_comments(std::string_view ptx) {
  std::string text;
  for (const std::string_view line : base::split(ptx, '\n')) text.append(line.substr(0, line.find("//"))) += '\n';
  return text;
}

/// Parses a declaration such as ".param .u64 name" or ".param .align 8 .b8 name[24]".
PtxParameter read_parameter(std::string_view declaration) {
  const auto words = base::words(declaration);
  std::size_t size = 0;
  for (const std::string_view word : words) {
    if (word.starts_with('.') && word.size() > 2 && size == 0) {
      size = base::parse_number<std::size_t>(word.substr(2)).value_or(0) / 8;
    }
  }
  const std::string_view name = words.back();
  const std::size_t bracket = name.find('[');
  if (bracket != std::string_view::npos) {
    size *= base::parse_number<std::size_t>(name.substr(bracket + 1, name.size() - bracket - 2)).value_or(0);
  }
  return {std::string(name.substr(0, bracket)), size};
}

PtxStatement read_statement(std::string text) {
  std::ranges::replace_if(text, [](char c) { return base::contains("{}[],", {&c, 1}); }, ' ');
  PtxStatement statement;
  for (const std::string_view word : base::words(text)) {
    if (!statement.opcode.empty()) {
      statement.operands.emplace_back(word);
    } else if (word.ends_with(':')) {
      statement.labels.emplace_back(word.substr(0, word.size() - 1));
    } else if (word.starts_with('@')) {
      statement.guard = word.substr(1);
    } else {
      statement.opcode = word;
    }
  }
  return statement;
}

/// Returns the text from the first opening brace up to its closing brace.
std::string_view first_block(std::string_view text) {
  text.remove_prefix(std::min(text.find('{'), text.size()));
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '{') ++depth;
    if (text[i] == '}' && --depth == 0) return text.substr(0, i);
  }
  return text;
}

/// Returns, for each kernel, the text from its name to the end of the module.
std::vector<std::string_view> entries_of(std::string_view ptx) {
  constexpr std::string_view keyword = ".entry";
  std::vector<std::string_view> entries;
  for (std::size_t at = ptx.find(keyword); at != std::string_view::npos; at = ptx.find(keyword)) {
    ptx.remove_prefix(at + keyword.size());
    if (base::contains(ptx, "(")) entries.push_back(ptx);
  }
  return entries;
}

PtxKernel read_signature(std::string_view entry) {
  const std::size_t open = entry.find('(');
  PtxKernel kernel{std::string(base::trim(entry.substr(0, open)))};
  for (const std::string_view declaration : base::split(entry.substr(open + 1, entry.find(')') - open - 1), ',')) {
    if (!base::trim(declaration).empty()) kernel.parameters.push_back(read_parameter(declaration));
  }
  return kernel;
}

}  // namespace

std::vector<PtxKernel> read_ptx(std::string_view ptx) {
  const std::string text = without_comments(ptx);
  std::vector<PtxKernel> kernels;
  for (const std::string_view entry : entries_of(text)) {
    PtxKernel& kernel = kernels.emplace_back(read_signature(entry));
    for (const std::string_view statement : base::split(first_block(entry), ';')) {
      kernel.body.push_back(read_statement(std::string(statement)));
    }
  }
  return kernels;
}

std::vector<PtxKernel> read_ptx_signatures(std::string_view ptx) {
  std::vector<PtxKernel> kernels;
  for (const std::string_view entry : entries_of(ptx)) kernels.push_back(read_signature(entry));
  return kernels;
}

std::vector<PtxParameter> read_ptx_variables(std::string_view ptx) {
  std::vector<PtxParameter> variables;
  for (const std::string_view line : base::split(ptx, '\n')) {
    if ((line.starts_with(".global ") || line.starts_with(".visible .global ")) && !base::contains(line, "="))
      variables.push_back(read_parameter(line.substr(0, line.find(';'))));
  }
  return variables;
}

}  // namespace gpupeer::sim
