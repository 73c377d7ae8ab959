#include "verify/part.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "runtime/attribution.hpp"

namespace tilery::verify {
namespace {

constexpr size_t kListedNames = 5;

[[noreturn]] void refuse_name(std::string_view name, std::vector<std::string> names) {
  if (names.empty()) throw Error(fmt::format("there is no kernel '{}', nor any other", name));
  std::ranges::stable_sort(names, std::greater{}, [&](const std::string& other) {
    return std::ranges::mismatch(name, other).in1 - name.begin();
  });
  names.resize(std::min(names.size(), kListedNames));
  throw Error(
      fmt::format("there is no kernel '{}'; the nearest are {}", name, fmt::join(names, ", ")));
}

}  // namespace

std::vector<Part> Part::of(const Executable& executable) {
  std::vector<Part> parts;
  for (const Executable::Code* code : {&executable.setup, &executable.main}) {
    if (code->cores.empty()) continue;
    Part& part = parts.emplace_back(
        Part{*code, code == &executable.setup, std::vector<int64_t>(code->cores.size())});
    if (!part.is_setup) continue;
    for (Executable::Kernel& kernel : part.code.kernels) kernel.name.insert(0, "setup:");
  }
  return parts;
}

Part Part::cut(size_t first, size_t last) const {
  Part part{.is_setup = is_setup};
  part.code.kernels.assign(code.kernels.begin() + first, code.kernels.begin() + last);
  if (!moved.empty()) part.moved.assign(moved.begin() + first, moved.begin() + last);
  for (size_t core = 0; core < code.cores.size(); ++core) {
    const std::vector<arch::Word>& words = code.cores[core];
    const auto start_of = [&](size_t kernel) -> int64_t {
      if (kernel == code.kernels.size()) return std::ssize(words);
      return kernel == 0 ? 0 : code.kernels[kernel].first_word[core];
    };
    part.origin.push_back(start_of(first));
    auto& kept = part.code.cores.emplace_back(words.begin() + start_of(first),
                                              words.begin() + start_of(last));
    if (!words.empty()) arch::encode({.opcode = arch::Opcode::halt}, kept);
    for (auto& kernel : part.code.kernels) kernel.first_word[core] -= start_of(first);
  }
  return part;
}

arch::Site Part::in_whole(arch::Site site) const {
  if (site.core >= std::ssize(origin)) return site;
  const Executable::Kernel* kernel = moved.empty() ? nullptr : code.kernel_at(site.core, site.word);
  site.word += origin[site.core];
  if (kernel != nullptr) site.word -= moved[kernel - code.kernels.data()][site.core];
  return site;
}

// The message has a line for the cause, and then one for each site.
Fault Part::explain(const Fault& fault, int64_t running) const {
  std::istringstream lines(
      runtime::attribute_fault(fault, code, std::ssize(code.cores), running).what());
  std::string message;
  std::getline(lines, message);
  std::vector<arch::Site> sites;
  for (const arch::Site& site : fault.sites()) {
    sites.push_back(in_whole(site));
    std::string line;
    std::getline(lines, line);
    const std::string word = fmt::format("word {}", site.word);
    if (const size_t at = line.find(word); at != std::string::npos) {
      line.replace(at, word.size(), fmt::format("word {}", sites.back().word));
    }
    message += "\n" + line;
  }
  return {message, fault.code(), std::move(sites), fault.value()};
}

KernelPlace find_kernel(const std::vector<Part>& parts, std::string_view name) {
  std::vector<std::string> names;
  for (size_t part = 0; part < parts.size(); ++part) {
    const auto& kernels = parts[part].code.kernels;
    for (size_t kernel = 0; kernel < kernels.size(); ++kernel) {
      if (kernels[kernel].name == name && kernels[kernel].is_looped) {
        throw Error(fmt::format(
            "kernel '{}' is part of a loop, and cannot run alone; compare the whole program",
            name));
      }
      if (kernels[kernel].name == name) return {part, kernel};
      names.push_back(kernels[kernel].name);
    }
  }
  refuse_name(name, std::move(names));
}

}  // namespace tilery::verify
