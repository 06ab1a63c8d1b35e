#include "translate.h"

#include <algorithm>
#include <cctype>
#include <sstream>
#include <string_view>

namespace emulator {
namespace {

bool is_in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool has_ptx(std::string_view text) {
  for (std::size_t at = text.find("asm"); at != std::string::npos; at = text.find("asm", at + 1)) {
    if ((at == 0 || !is_in_name(text[at - 1])) && !is_in_name(text[at + 3])) return true;
  }
  return false;
}

// Strips the line's comment. If the comment names a wait, the line is made conditional.
std::string translate_line(const std::string& line) {
  const std::size_t comment = line.find("//");
  if (comment == std::string::npos || line.compare(comment, 9, "// until ") != 0)
    return line.substr(0, comment);
  return "if (emulator::keeps_wait(\"" + line.substr(comment + 3) + "\")) " +
         line.substr(0, comment);
}

std::string translate_definition(const std::string& text) {
  if (has_ptx(text) || text.starts_with("extern __shared__"))
    return std::string(std::ranges::count(text, '\n'), '\n');
  return text == "#undef THREADS\n" ? "EXPORT(NAME, THREADS)\n" : text;
}

}  // namespace

std::string translate(const std::string& source) {
  std::istringstream lines(source);
  std::string result = "namespace kernels { ", definition;
  std::ptrdiff_t depth = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string code = translate_line(line);
    definition += code + "\n";
    depth += std::ranges::count(code, '{') - std::ranges::count(code, '}');
    const std::size_t last = code.find_last_not_of(' ');
    const bool ends = last == std::string::npos || code[last] == '}' || code[last] == ';' ||
                      (definition[0] == '#' && code[last] != '\\');
    if (depth != 0 || !ends) continue;
    result += translate_definition(definition);
    definition.clear();
  }
  return result + definition + "}\n";
}

}  // namespace emulator
