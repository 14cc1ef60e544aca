#include "io/file_guard.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "fixtures/error_of.h"
#include "fixtures/scratch_folder.h"
#include "io/file.h"

namespace onnxsat::io {
namespace {

class GuardedFiles : public testing::Test {
 protected:
  GuardedFiles() {
    const FileGuard earlier_run;
    write_file(input, "old");
  }

  static std::string refusal_to_write(const std::string& path) {
    return fixtures::error_of([&] { write_file(path, "new"); });
  }

  fixtures::ScratchFolder folder;
  std::string input = folder / "input";
  FileGuard guard;
};

TEST_F(GuardedFiles, WhatWasReadIsNotWrittenUnderAnyName) {
  std::filesystem::create_symlink(input, folder / "link");
  read_text(folder / "link");
  EXPECT_THAT(refusal_to_write(input), testing::EndsWith("reads it as " + (folder / "link")));
  EXPECT_THAT(refusal_to_write(folder / "./link"), testing::HasSubstr("this run reads it"));
  EXPECT_EQ(read_text(input), "old");
}

TEST_F(GuardedFiles, AnAnnouncedOutputIsNotRead) {
  check_writable(input);
  EXPECT_THAT(fixtures::error_of([&] { read_text(input); }), testing::HasSubstr("reads it"));
}

TEST_F(GuardedFiles, AnAnnouncedOutputIsWrittenOnce) {
  check_writable(folder / "out");
  write_file(folder / "out", "first");
  EXPECT_THAT(refusal_to_write(folder / "out"), testing::HasSubstr("another result"));
  EXPECT_EQ(read_text(folder / "out"), "first");
}

TEST_F(GuardedFiles, MayBeReplacedWhereThatIsMeant) {
  FileGuard::allow_replacing(input);
  check_writable(input);
  write_file(input, read_text(input) + "er");
  EXPECT_EQ(read_text(input), "older");
}

TEST_F(GuardedFiles, ScratchFilesAreWrittenAndReadFreely) {
  write_file(folder / "scratch", "a");
  write_file(folder / "scratch", read_text(folder / "scratch") + "b");
  EXPECT_EQ(read_text(folder / "scratch"), "ab");
}

TEST_F(GuardedFiles, AResultThatAnotherRunReplacedIsKnown) {
  write_file(folder / "out", "ours");
  EXPECT_TRUE(FileGuard::holds_what_was_written(folder / "out"));
  std::filesystem::rename(input, folder / "out");
  EXPECT_FALSE(FileGuard::holds_what_was_written(folder / "out"));
}

}  // namespace
}  // namespace onnxsat::io
