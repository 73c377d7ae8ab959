// A PATH with only scripts on it, and an empty cache.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "builder/builder.hpp"
#include "scratch_folder.hpp"
#include "tilery/arch/files.hpp"

namespace tilery::rtl {

class FakeTools : public testing::Test {
 protected:
  FakeTools() {
    std::filesystem::create_directory(folder / "my tools");
    set("PATH", folder / "my tools");
    set("TILERY_CACHE_DIR", folder / "my cache");
    set("TILERY_RTL_SOURCES", std::nullopt);
    tool("g++", "g++ 12", "");
    verilator("5.006", "");
    make("echo a model > model.so");
  }
  ~FakeTools() override {
    for (const auto& [name, value] : before_) assign(name, value);
  }

  /// An environment variable, until the test ends.
  void set(const std::string& name, const std::optional<std::string>& value) {
    const char* old = std::getenv(name.c_str());
    before_.try_emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>(old));
    assign(name, value);
  }

  /// In `body`, `$FOLDER` is the test's folder.
  void tool(const std::string& name, const std::string& version, const std::string& body) {
    namespace fs = std::filesystem;
    const std::string path = folder / ("my tools/" + name);
    arch::write_file(path,
                     fmt::format("#!/bin/sh\nPATH=/usr/bin:/bin FOLDER='{}'\n"
                                 "[ \"$1\" = --version ] && echo '{}' && exit\n{}\nexit\n",
                                 folder / "", version, body.empty() ? "true" : body),
                     "script");
    fs::permissions(path, fs::perms::owner_all);
    fs::last_write_time(path, fs::last_write_time(path) + std::chrono::seconds(++edits_));
  }
  void verilator(const std::string& version, const std::string& body) {
    tool("verilator", "Verilator " + version + " 2023-01-22",
         "echo >> \"$FOLDER/builds\"\n" + body);
  }
  void make(const std::string& body) {
    tool("make", "GNU Make", "case \"$*\" in *count) echo 2; exit;; esac\n" + body);
  }
  void remove_tool(const std::string& name) {
    std::filesystem::remove(folder / ("my tools/" + name));
  }

  [[nodiscard]] std::string read(const std::string& name) const {
    return std::filesystem::exists(folder / name) ? arch::read_file(folder / name, "file") : "";
  }
  [[nodiscard]] int64_t builds() const { return std::ranges::count(read("builds"), '\n'); }
  std::filesystem::path build(const Options& options = {}, const Chip::Settings& settings = {}) {
    return build_model(tiny.replace(settings).spec(), options);
  }

  test::ScratchFolder folder;
  Chip tiny = Chip::load("tiny");

 private:
  static void assign(const std::string& name, const std::optional<std::string>& value) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> before_;
  int edits_ = 0;
};

}  // namespace tilery::rtl
