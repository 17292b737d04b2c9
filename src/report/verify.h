#pragma once

#include "driver/pipeline.h"
#include "support/json.h"

namespace kiln {

/// The largest difference: for floats as a share of the expected tensor's largest magnitude, else in steps.
/// Infinite if the types differ, or if NaN or an infinity stands against anything but its like.
double difference(const Tensor& got, const Tensor& expected);

/// 1e-4, or eight steps of the narrowest float that the model rounds a result to, or the bound of its precision.
double usual_tolerance(Compilation& compilation);

struct VerifyOptions {
  int threads = 1;
  double tolerance = 1e-4;  ///< For floats. Integers must be equal.
  /// By the name of an output or an inner tensor. If empty, the reference interpreter says what to expect.
  std::map<std::string, Tensor> expected{};
};

/// Runs the compiled model, and compares its outputs and every layer's result that is known.
Json verify_model(Compilation& compilation, const std::shared_ptr<const LoadedModel>& model,
                  const std::vector<Tensor>& inputs, const VerifyOptions& options);

std::string format_verification(const Json& report);

}  // namespace kiln
