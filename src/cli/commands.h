#pragma once

#include "cli/arguments.h"

namespace kiln::cli {

ExitStatus inspect(const Arguments& arguments);
ExitStatus check(const Arguments& arguments);
ExitStatus compile(const Arguments& arguments);
ExitStatus run(const Arguments& arguments);
ExitStatus bench(const Arguments& arguments);
ExitStatus verify(const Arguments& arguments);
ExitStatus targets(const Arguments& arguments);
ExitStatus tune(const Arguments& arguments);
ExitStatus cache(const Arguments& arguments);
ExitStatus serve(const Arguments& arguments);

}  // namespace kiln::cli
