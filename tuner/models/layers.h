// Each kind of layer is recognised by its fields. A model's type is asked only for what no field says.
#pragma once

#include "tuner/models/fields.h"
#include "tuner/models/model.h"

namespace tilewright::tuner {

/// A model while it is read.
struct ModelReader {
  /// One GPU's part of a field that must be there.
  std::int64_t share_of(const char* key, std::int64_t times = 1) const;
  /// `module` is its name in a checkpoint, or that of the first weight that was fused into it.
  void add_weight(const std::string& layer, const std::string& module, std::int64_t n, std::int64_t k,
                  bool has_bias = false);
  void leave_out(const std::string& layer, const std::string& reason);

  Fields fields;
  Quantisation quantisation;
  Parallelism parallelism;
  std::int64_t layers;
  Model model;
};

std::string activation_of(const Fields& fields);

/// Attention, and what takes its place in hybrid models.
void add_mixers(ModelReader& reader);
/// Dense MLPs and experts.
void add_feed_forward(ModelReader& reader);

}  // namespace tilewright::tuner
