#pragma once

#include <kiln_runtime.h>

#include <memory>

#include "ir/tensor.h"
#include "support/files.h"

namespace kiln {

/// A compiled shared library, mapped into this process.
class LoadedModel {
 public:
  /// `name` stands for the library in errors.
  LoadedModel(const Path& path, std::string name);
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  ~LoadedModel();

  const std::string& name() const { return name_; }
  const kiln_model& descriptor() const { return *descriptor_; }
  std::span<const kiln_port> inputs() const { return {entry().inputs, static_cast<size_t>(entry().input_count)}; }
  std::span<const kiln_port> outputs() const { return {entry().outputs, static_cast<size_t>(entry().output_count)}; }

  /// Throws the library's own words for a status other than success.
  void check(kiln_status status) const;

 private:
  const kiln_entry& entry() const { return descriptor_->entries[0]; }

  std::string name_;
  void* handle_ = nullptr;
  const kiln_model* descriptor_ = nullptr;
};

Type type_of(const kiln_port& port);

/// One instance of a model, running its first entry point.
class Instance {
 public:
  Instance(std::shared_ptr<const LoadedModel> model, const kiln_options& options);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  void run(const kiln_buffer* inputs, const kiln_buffer* outputs);
  /// Checks the inputs' types and shapes first.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);
  void reset();

 private:
  std::shared_ptr<const LoadedModel> model_;
  kiln_instance* instance_ = nullptr;
};

kiln_options with_threads(int threads);

}  // namespace kiln
