// Replacing a file all at once.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

namespace steppe::runtime {

// Writes `parts`, one after another, beside the file, and renames the result once it is on the
// disk. Whenever the process dies, the file is the old one or the new one. A symbolic link is
// followed, and a device or a pipe is simply written to. Throws std::filesystem::filesystem_error.
void replace_file(const std::filesystem::path& path, std::span<const std::string_view> parts);

}  // namespace steppe::runtime
