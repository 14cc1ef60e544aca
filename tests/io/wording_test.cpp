#include "io/wording.h"

#include <gtest/gtest.h>

#include <vector>

#include "io/error.h"

namespace onnxsat::io {

TEST(Printable, EscapesControlsAndKeepsOtherScripts) {
  EXPECT_EQ(printable("a\x1b[31m\n\xff層"), "a\\x1b[31m\\n\\xff層");
}

TEST(DidYouMean, OffersOnlyANearName) {
  const std::vector<std::string> known = {"batch", "sequence"};
  EXPECT_EQ(did_you_mean("bacth", known), "; did you mean 'batch'?");
  EXPECT_EQ(did_you_mean("height", known), "");
}

TEST(Error, PointsAtTheColumn) {
  EXPECT_STREQ(Error::in_text("a.rules", "one\ntwo three\n", 8, "no").what(),
               "a.rules:2:5: no\n  two three\n      ^");
}

}  // namespace onnxsat::io
