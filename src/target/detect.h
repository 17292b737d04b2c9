// What a Linux machine says about its CPU. The files are read elsewhere, so they can be a board's.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "target/target.h"

namespace kiln {

/// Contents by path. Any may be missing.
using SystemFiles = std::map<std::string, std::string>;

/// The files that `detect` looks at, as patterns of the shell.
constexpr std::array kSystemFilePatterns = {
    "/proc/cpuinfo",
    "/sys/devices/system/cpu/cpu[0-9]*/cpufreq/cpuinfo_max_freq",
    "/sys/devices/system/cpu/cpu[0-9]*/cpu_capacity",
    "/sys/devices/system/cpu/cpu[0-9]*/cache/index[0-9]/level",
    "/sys/devices/system/cpu/cpu[0-9]*/cache/index[0-9]/type",
    "/sys/devices/system/cpu/cpu[0-9]*/cache/index[0-9]/size",
};

/// Cores of one kind.
struct Cluster {
  std::string name;  ///< For people.
  std::string cpu;   ///< A target's name, or empty if the core is not known.
  std::vector<int64_t> cores{};
  int64_t kilohertz = 0;  ///< Each of these is 0 if the system does not tell.
  int64_t capacity = 0;
  Caches caches{};
};

struct DetectedCpu {
  Arch arch;
  std::vector<Cluster> clusters;      ///< The fastest first.
  std::vector<std::string> features;  ///< The usable ones that all cores have.
};

/// `arch` is that of the programs, which on a 64-bit kernel may be 32-bit.
DetectedCpu detect(Arch arch, const SystemFiles& files);

SystemFiles read_system_files();

/// The caches of one core of this machine, with `fallback` for whatever the system does not tell.
Caches host_caches(int64_t core, Caches fallback);

}  // namespace kiln
