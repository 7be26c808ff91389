#include "tuner/prebuild/prebuild.h"

#include <atomic>

#include "runtime/cache/directory.h"
#include "runtime/cache/prebuild.h"
#include "tuner/usage.h"
#include "tuner/workers/parallel.h"

namespace tilewright::tuner {

void prebuild(std::vector<PlannedVariant>& variants, const std::filesystem::path& directory, bool is_shared) {
  if (is_shared) std::filesystem::create_directories(directory);  // Its parents must not be private either.
  std::atomic<std::size_t> done = 0;
  parallel_for(variants.size(), [&](std::size_t i) {
    PlannedVariant& variant = variants[i];
    try {
      const bool compiled =
          detail::prebuild_into(directory, variant.trace, variant.target, detail::call_installed_compiler);
      variant.status = compiled ? "compiled" : "present";
    } catch (const SystemError&) {
      throw;  // No variant's fault, so the rest would fail too.
    } catch (const Error& error) {
      variant.status = "failed";
      variant.error = error.what();
    }
    if (const std::size_t count = ++done; count % 50 == 0)
      note(fmt::format("{} of {}", count, variants.size()));
  });
  if (is_shared) detail::open_to_all_users(directory);
}

}  // namespace tilewright::tuner
