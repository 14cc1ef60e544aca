#include "io/file.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>

#include "fixtures/error_of.h"
#include "fixtures/scratch_folder.h"
#include "io/temporary_folder.h"

namespace onnxsat::io {
namespace {

using fixtures::error_of;
using fixtures::ScratchFolder;
using testing::ElementsAre;
using testing::HasSubstr;

void write_and_raise(const std::string& path, int number) {
  std::signal(number, SIG_DFL);
  AtomicFile file(path);
  file.append("new");
  std::raise(number);
}

TEST(AtomicFile, ASignalLeavesTheOldFileAndNoOther) {
  const ScratchFolder folder;
  write_file(folder / "out", "old");
  for (const int number : {SIGINT, SIGTERM}) {
    EXPECT_EXIT(write_and_raise(folder / "out", number), testing::KilledBySignal(number), "");
    EXPECT_THAT(folder.names(), ElementsAre("out"));
    EXPECT_EQ(read_text(folder / "out"), "old");
  }
}

TEST(AtomicFile, RunningOutOfRoomLeavesTheOldFileAndNoOther) {
  const ScratchFolder folder;
  write_file(folder / "out", "old");
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{10, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::string message = error_of([&] { write_file(folder / "out", std::string(99, 'x')); });
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(message, HasSubstr("cannot write it"));
  EXPECT_THAT(folder.names(), ElementsAre("out"));
  EXPECT_EQ(read_text(folder / "out"), "old");
}

void fill_a_folder_and_raise(const std::string& parent) {
  setenv("TMPDIR", parent.c_str(), 1);
  const TemporaryFolder temporary;
  write_file(temporary.file("a"), "a");
  std::raise(SIGTERM);
}

TEST(TemporaryFolder, ASignalRemovesItWithItsFiles) {
  const ScratchFolder folder;
  EXPECT_EXIT(fill_a_folder_and_raise(folder / "."), testing::KilledBySignal(SIGTERM), "");
  EXPECT_THAT(folder.names(), ElementsAre());
}

TEST(CheckWritable, RefusesAFolderOrAMissingOneAndLeavesNothing) {
  const ScratchFolder folder;
  EXPECT_THAT(error_of([&] { check_writable(folder / "."); }), HasSubstr("directory"));
  EXPECT_THAT(error_of([&] { check_writable(folder / "no/out"); }),
              HasSubstr("no/out: cannot write"));
  check_writable(folder / "out");
  EXPECT_THAT(folder.names(), ElementsAre());
}

}  // namespace
}  // namespace onnxsat::io
