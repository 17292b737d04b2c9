// Kernels and whole libraries, by way of the cache.
#pragma once

#include "driver/cache.h"
#include "driver/library.h"
#include "driver/model_file.h"
#include "import/common/side_files.h"

namespace kiln {

/// Objects by their keys, for compilations of one model in one process.
using KnownKernels = std::map<std::string, std::string>;

/// Fills in the objects of the plans' kernels, and generates those that neither `known` nor the cache holds.
void gather_kernels(std::span<const Plan> plans, const CompileOptions& options, KnownKernels& known,
                    Library::Parts& parts);

/// Empty unless the files beside the model are also as they were.
std::optional<Library::Parts> find_library(const Cache& cache, const std::string& key, const ModelFile& model);

/// A file as it was when it was read: its place from the model's folder, and its digest.
using SideFileDigests = std::map<std::string, std::string>;

SideFileDigests digest_side_files(const ModelFile& model, std::span<const SideFile> files);

void store_library(const Cache& cache, const std::string& key, const ModelFile& model,
                   const SideFileDigests& side_files, const Library::Parts& parts);

}  // namespace kiln
