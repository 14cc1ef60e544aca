#pragma once

// A pattern at small sizes, on random data. A tensor's elements there are its fingerprint.

#include <cstdint>
#include <optional>
#include <vector>

#include "discovery/program.h"

namespace onnxsat::discovery {

struct Sample {
  Values values;
  // By cell.
  std::vector<Data> data;
};

// Each brings out other differences between forms.
enum class Spread : std::uint8_t { mixed, wide, negative, narrow };

// Mixed data keeps every cell finite, and is positive where that takes it. The other spreads are at
// other sizes, and may not. Nothing if no small sizes fit. Adds to `steps` as Program does.
std::optional<Sample> draw_sample(const Pattern& pattern, Spread spread, std::uint64_t seed,
                                  std::int64_t& steps);

// Whether the rewrite's result is its root, wherever that is finite. The sample is of its left
// side.
bool agrees_on(const Rewrite& rewrite, Sample sample, std::int64_t& steps);

// Whether each finite element of `wanted` is matched, up to rounding.
bool is_close(const Data& wanted, const Data& given);
// How far rounding may take a form from that data.
double tolerance_for(const Data& wanted);
bool is_finite(const Data& data);
// The same for data that differs by rounding only, but for a rare few.
std::uint64_t fingerprint(const Data& data);

}  // namespace onnxsat::discovery
