// What is built when, and what a build that goes wrong leaves.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <set>
#include <vector>

#include "builder/cache.hpp"
#include "builder/descriptor.hpp"
#include "builder/sources.hpp"
#include "fails_with.hpp"
#include "fake_tools.hpp"

namespace tilery::rtl {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::StartsWith;

class Cache : public FakeTools {
 protected:
  std::multiset<std::string> kinds_of_file() const {
    std::multiset<std::string> kinds;
    for (const auto& file : fs::directory_iterator(cache_folder()))
      kinds.insert(file.path().extension());
    return kinds;
  }

  /// Makes builds hang in a grandchild. Reading the result blocks until that is gone.
  int hang_builds() {
    mkfifo((folder / "alive").c_str(), 0600);
    make(R"(sh -c 'touch "$0/hanging"; sleep 1000' "$FOLDER" > "$FOLDER/alive" & wait)");
    const int alive = ::open((folder / "alive").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    fcntl(alive, F_SETFL, 0);
    return alive;
  }
  bool is_hanging() const { return fs::exists(folder / "hanging"); }
};

TEST_F(Cache, BuildsOnceAndLeavesNoScratch) {
  const fs::path model = build();
  EXPECT_THAT(arch::read_file(model, "model"), StartsWith("a model"));
  EXPECT_EQ(build(), model);
  EXPECT_EQ(builds(), 1);
  EXPECT_THAT(kinds_of_file(), testing::ElementsAre(".lock", ".so"));
}

TEST_F(Cache, ChipsWithTheSameCoreShareAModel) {
  EXPECT_EQ(build(), build({.stall_seed = 1},
                           {{"core.count", "2"}, {"clock", "1 GHz"}, {"dram.channels", "2"}}));
}

TEST_F(Cache, WhateverChangesAModelChangesItsKey) {
  std::set<fs::path> models{build(), build({}, {{"core.matrix.rows", "4"}}),
                            build({.waves = "a.fst"})};
  write_design(folder / "sv", design_sources(tiny.spec(), ""));
  EXPECT_TRUE(models.contains(build({.sources = folder / "sv"})));
  arch::write_file(folder / "sv/tilery_core.sv", "changed", "source");
  models.insert(build({.sources = folder / "sv"}));
  verilator("5.020", "");
  models.insert(build());
  tool("g++", "g++ 13", "");
  models.insert(build());
  EXPECT_EQ(models.size(), 6);
}

TEST_F(Cache, ADamagedModelIsBuiltAgain) {
  const fs::path model = build();
  const std::string whole = arch::read_file(model, "model");
  for (const std::string& damaged : {std::string(), whole.substr(0, 5), "A" + whole.substr(1)}) {
    arch::write_file(model, damaged, "model");
    EXPECT_EQ(arch::read_file(build(), "model"), whole);
  }
  EXPECT_EQ(builds(), 4);
}

TEST_F(Cache, OfSeveralAtOnceOnlyOneBuilds) {
  make("sleep 0.2; echo a model > model.so");
  std::vector<std::future<fs::path>> results(4);
  for (auto& result : results) result = std::async(std::launch::async, [&] { return build(); });
  for (auto& result : results) EXPECT_TRUE(fs::exists(result.get()));
  EXPECT_EQ(builds(), 1);
}

TEST_F(Cache, TheFirstVariableThatIsSetPlacesIt) {
  set("XDG_CACHE_HOME", "/xdg");
  set("HOME", "/home/me");
  EXPECT_EQ(cache_folder(), folder / "my cache/rtl");
  set("TILERY_CACHE_DIR", "");
  EXPECT_EQ(cache_folder(), "/xdg/tilery/rtl");
  set("XDG_CACHE_HOME", std::nullopt);
  EXPECT_EQ(cache_folder(), "/home/me/.cache/tilery/rtl");
  set("HOME", std::nullopt);
  EXPECT_FAILS(check(tiny), "TILERY_CACHE_DIR");
}

TEST_F(Cache, OneThatCannotBeMadeIsNamed) {
  set("TILERY_CACHE_DIR", folder / "my tools/make");
  EXPECT_FAILS(build(), "cannot use the cache", "my tools/make", "TILERY_CACHE_DIR");
}

TEST_F(Cache, AFailedBuildGivesItsErrorsAndLogAndIsNotKept) {
  verilator("5.006", "echo chatter; echo '%Error: a.sv:3: syntax' >&2; false");
  EXPECT_FAILS(build(), "failed in verilator", ".log'", "%Error: a.sv:3: syntax");
  EXPECT_THAT(kinds_of_file(), testing::ElementsAre(".lock", ".log"));
  for (const auto& file : fs::directory_iterator(cache_folder())) {
    if (file.path().extension() != ".log") continue;
    EXPECT_THAT(arch::read_file(file.path(), "log"), HasSubstr("chatter"));
  }

  verilator("5.006", "");
  make("echo half > model.so; echo 'No space left on device'; false");
  EXPECT_FAILS(build(), "failed in make", "No space left on device");
  make("echo a model > model.so");
  EXPECT_THAT(arch::read_file(build(), "model"), StartsWith("a model"));
}

TEST_F(Cache, AModelThatDoesNotLoadIsAnError) {
  EXPECT_FAILS(open(tiny), "cannot load the built RTL");
}

TEST_F(Cache, TheCallersMakeFlagsDoNotReachTheBuild) {
  set("MAKEFLAGS", "-n");
  set("CPPFLAGS", "-DX");
  make("echo \"[$MAKEFLAGS$CPPFLAGS]\" > model.so");
  EXPECT_THAT(arch::read_file(build(), "model"), StartsWith("[]"));
}

TEST_F(Cache, ProgressCountsFilesAndIsSilentOnAHit) {
  make(
      R"(touch a.o; until [ -e "$FOLDER/seen" ]; do sleep 0.01; done; touch b.o model.so; echo x > model.so)");
  std::set<std::pair<int64_t, int64_t>> seen;
  const Progress progress = [&](std::string_view phase, int64_t done, int64_t total) {
    EXPECT_EQ(phase, "build RTL");
    seen.emplace(done, total);
    if (done == 1) arch::write_file(folder / "seen", "", "file");
    return true;
  };
  build({.progress = progress});
  EXPECT_THAT(seen, testing::IsSupersetOf({std::pair<int64_t, int64_t>{0, 0}, {1, 2}, {2, 2}}));
  seen.clear();
  build({.progress = progress});
  EXPECT_TRUE(seen.empty());
}

TEST_F(Cache, CancellingKillsTheTools) {
  const Descriptor alive(hang_builds());
  const Progress until_hanging = [&](std::string_view, int64_t, int64_t) { return !is_hanging(); };
  EXPECT_THROW(build({.progress = until_hanging}), Cancelled);
  char byte = 0;
  EXPECT_EQ(::read(alive.get(), &byte, 1), 0);
  EXPECT_THAT(kinds_of_file(), testing::ElementsAre(".lock"));
}

TEST_F(Cache, AKilledBuilderTakesItsToolsAlongAndBlocksNobody) {
  const Descriptor alive(hang_builds());
  const pid_t builder = fork();
  if (builder == 0) {
    build();
    _exit(0);
  }
  while (!is_hanging()) usleep(10'000);
  const Progress impatient = [](std::string_view, int64_t, int64_t) { return false; };
  EXPECT_THROW(build({.progress = impatient}), Cancelled);
  EXPECT_EQ(builds(), 1);

  kill(builder, SIGKILL);
  waitpid(builder, nullptr, 0);
  char byte = 0;
  EXPECT_EQ(::read(alive.get(), &byte, 1), 0);
  make("echo a model > model.so");
  build();
  EXPECT_THAT(kinds_of_file(), testing::ElementsAre(".lock", ".so"));
}

}  // namespace
}  // namespace tilery::rtl
